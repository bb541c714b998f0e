use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use datumsync_testkit::{Program, Ran};
use serde_json::json;

use crate::{ORDERS, orders, program, py};

/// Serves on loopback until the tests end. `answer` gets a request's path and head, and gives the whole response.
fn serve(answer: fn(&str, &str) -> String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let head = lines.collect::<Vec<_>>().join("\n");
            let _ = stream.write_all(answer(head.split(' ').nth(1).unwrap_or_default(), &head).as_bytes());
        }
    });
    address
}

fn respond(status: &str, headers: &str, body: &str) -> String {
    format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n{body}", body.len())
}

fn page(headers: &str, body: serde_json::Value) -> String {
    respond("200 OK", &format!("Content-Type: application/json\r\n{headers}"), &body.to_string())
}

fn convert(program: &Program, url: &str, format: &str) -> Ran {
    program
        .command(&["convert", url, "-", "--target-format", format])
        .env("NO_PROXY", "127.0.0.1")
        .output()
        .unwrap()
        .into()
}

#[test]
fn a_file_is_read_whole_or_not_at_all_and_no_password_is_shown() {
    let address = serve(|path, head| match path.split('?').next().unwrap() {
        "/orders.csv" if head.contains("Basic YW5uOnNAY3JldA==") => respond("200 OK", "", ORDERS),
        "/orders.csv" => respond("401 Unauthorized", "", ""),
        "/export" => respond("200 OK", "Content-Type: text/csv; charset=utf-8\r\n", ORDERS),
        "/moved.csv" => respond("302 Found", "Location: /export\r\n", ""),
        "/cut.csv" => respond("200 OK", "", ORDERS).replace("103,\"Li, \"\"Si\"\"\",7.5\n", ""),
        _ => respond("200 OK", "Content-Type: text/html\r\n", "<html>Log in</html>"),
    });
    let program = program();
    for url in
        [format!("ann:s%40cret@{address}/orders.csv"), format!("{address}/export"), format!("{address}/moved.csv")]
    {
        assert_eq!(convert(&program, &format!("http://{url}"), "json").json(0), orders());
    }
    let refused = convert(&program, &format!("http://ann:hunter2@{address}/orders.csv?key=hunter2"), "json");
    assert!(!refused.stderr.contains("hunter2"));
    refused.fails(1, &["401", "/orders.csv"]);
    convert(&program, &format!("http://{address}/cut.csv"), "json").fails(1, &["broke off"]);
    convert(&program, &format!("http://{address}/login.csv"), "json").fails(1, &["web page"]);
}

#[test]
fn pages_are_followed_by_link_or_placeholder_and_a_partial_answer_is_refused() {
    let address = serve(|path, _| {
        let (api, query) = path.split_once("?at=").unwrap_or((path, ""));
        let at: usize = query.parse().unwrap_or(0);
        let rows = |from: usize| (from..5).take(2).map(|id| json!({"id": id})).collect::<Vec<_>>();
        let next = (at + 2 < 5).then(|| format!("{api}?at={}", at + 2));
        match api {
            "/header" => {
                page(&next.map(|next| format!("Link: <{next}>; rel=\"next\"\r\n")).unwrap_or_default(), json!(rows(at)))
            }
            "/body" => page("", json!({"count": 5, "next": next, "results": rows(at)})),
            "/ogc" => page("", json!({"items": rows(at), "links": [{"rel": "next", "href": next}]})),
            "/numbered" => page("", json!(rows(at.saturating_sub(1) * 2))),
            "/zeroed" => page("", json!(rows(at * 2))),
            "/offset" => page("", json!({"data": {"total": 5, "orders": rows(at)}})),
            "/cursor" => {
                page("", json!({"data": rows(at), "meta": {"next_cursor": next.map(|_| (at + 2).to_string())}}))
            }
            "/failing" if at > 0 => respond("503 Busy", "", ""),
            "/failing" => page("", json!({"data": rows(at), "next": next})),
            _ => page("", json!({"data": rows(0), "next": path})),
        }
    });
    let program = program();
    for api in
        ["header", "body", "ogc", "numbered?at={page}", "zeroed?at={page0}", "offset?at={offset}", "cursor?at={cursor}"]
    {
        assert_eq!(
            convert(&program, &format!("http://{address}/{api}"), "csv").succeeds(),
            "id\n0\n1\n2\n3\n4\n",
            "{api}"
        );
    }
    for (api, cause) in [
        ("zeroed?at={page}", "{page0}"),
        ("offset", "{offset}"),
        ("cursor", "{cursor}"),
        ("failing", "503"),
        ("circular", "repeats"),
    ] {
        convert(&program, &format!("http://{address}/{api}"), "csv").fails(1, &[cause]);
    }
}

#[test]
fn an_api_may_end_in_many_ways_but_a_failure_is_never_taken_for_its_end() {
    static HAS_WAITED: AtomicBool = AtomicBool::new(false);
    let address = serve(|path, _| {
        let (api, number) = path.split_once("?at=").unwrap_or((path, "1"));
        let number: usize = number.parse().unwrap();
        let rows: Vec<_> = ((2 * number).saturating_sub(2)..5).take(2).map(|id| json!({"id": id})).collect();
        match (api, number) {
            ("/absent", 4) | ("/early", 2) => respond("404 Not Found", "", ""),
            ("/blank", 4) => respond("204 No Content", "", ""),
            ("/null", 4) => page("", json!({"code": 0, "data": null})),
            ("/limited", 2) if !HAS_WAITED.swap(true, Ordering::Relaxed) => {
                respond("429 Slow", "Retry-After: 0\r\n", "")
            }
            ("/busy", 2) => page("", json!({"code": 500, "msg": "busy"})),
            ("/emptied", 2) => page("", json!({"code": 500, "data": []})),
            ("/locked", _) => page("", json!({"error": {"code": 499}})),
            ("/early" | "/counted", _) => page("", json!({"total": "5", "data": rows})),
            ("/list.json", _) => page("", json!({"total": 5, "page": 1, "data": rows})),
            ("/hal", _) => {
                let next = (number < 3).then(|| json!({"href": format!("hal?at={}", number + 1)}));
                page("", json!({"_embedded": {"orders": rows}, "_links": {"next": next}}))
            }
            _ => page("", json!({"code": 0, "data": rows})),
        }
    });
    let program = program();
    for api in ["absent?at={page}", "blank?at={page}", "null?at={page}", "limited?at={page}", "hal"] {
        let text = convert(&program, &format!("http://{address}/{api}"), "csv").succeeds();
        assert_eq!(text, "id\n0\n1\n2\n3\n4\n", "{api}");
    }
    let refused = [
        ("busy?at={page}", "error message"),
        ("emptied?at={page}", "error message"),
        ("locked", "error message"),
        ("early?at={page}", "404"),
        ("counted", "more records"),
        ("list.json", "more records"),
    ];
    for (api, cause) in refused {
        convert(&program, &format!("http://{address}/{api}"), "csv").fails(1, &[cause]);
    }
}

#[test]
fn a_login_follows_a_redirection_only_on_its_own_server() {
    static OTHER: OnceLock<String> = OnceLock::new();
    OTHER.get_or_init(|| {
        serve(|_, head| respond(if head.contains("Basic") { "400 Leaked" } else { "200 OK" }, "", ORDERS))
    });
    let address = serve(|path, head| match path {
        "/here.csv" => respond("302 Found", "Location: file\r\n", ""),
        "/there.csv" => respond("302 Found", &format!("Location: http://{}/\r\n", OTHER.get().unwrap()), ""),
        _ => respond(if head.contains("Basic") { "200 OK" } else { "401 Unauthorized" }, "", ORDERS),
    });
    for name in ["here", "there"] {
        assert_eq!(convert(&program(), &format!("http://ann:x@{address}/{name}.csv"), "json").json(0), orders());
    }
}

#[test]
fn https_serves_every_format_once_its_certificate_is_trusted() {
    let program = program();
    program.write("in.csv", "id,wkt\n7,POINT (1 2)\n");
    program.shell("for kind in gpkg shp; do $DATUMSYNC convert in.csv in.$kind; done").succeeds();
    let script = r#"
import http.server, os, ssl, subprocess, threading
subprocess.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out own.pem -subj /CN=own"
    " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE".split(), check=True)
class Files(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/export": return super().do_GET()
        self.send_response(200)
        self.send_header("Content-Type", "application/octet-stream; charset=big5")
        self.send_header("Content-Disposition", 'attachment; filename="today.csv"')
        self.send_header("Content-Length", 12)
        self.end_headers(), self.wfile.write("id,n\n7,臺北\n".encode("big5"))
server, context = http.server.HTTPServer(("127.0.0.1", 0), Files), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("own.pem", "key.pem")
server.socket = context.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
def convert(name, **trust):
    command = [PROGRAM, "convert", f"https://127.0.0.1:{server.server_port}/{name}", "-", "--target-format", "json"]
    return subprocess.run(command, env=os.environ | {"NO_PROXY": "127.0.0.1"} | trust, capture_output=True, text=True)
refused = convert("in.csv")
assert refused.returncode == 1 and "SSL_CERT_FILE" in refused.stderr, refused
for name in ["in.csv", "in.gpkg", "in.shp", "export"]:
    ran = convert(name, SSL_CERT_FILE="own.pem")
    assert ran.returncode == 0 and json.loads(ran.stdout)[0]["id"] == "7", ran
assert json.loads(ran.stdout)[0]["n"] == "臺北"
"#;
    py(&program, &format!("PROGRAM = {:?}{script}", env!("CARGO_BIN_EXE_datumsync")));
}

#[test]
fn a_shapefile_that_is_replaced_during_its_download_is_not_mixed() {
    let program = program();
    program.write("old.csv", "id,wkt\n1,POINT (1 1)\n");
    program.write("new.csv", "id,wkt\n2,POINT (2 2)\n");
    program.shell("for each in old new; do $DATUMSYNC convert $each.csv $each.shp; done").succeeds();
    let script = r#"
import http.server, os, subprocess, threading
class Files(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        self.edition = editions.pop(0) if editions else "new"
        if is_tagged and self.headers["If-None-Match"] == f'"{self.edition}"':
            return self.send_response(304), self.end_headers()
        asked.append(self.path)
        self.path = self.path.replace("wells", self.edition)
        super().do_GET()
    def end_headers(self):
        if is_tagged: self.send_header("ETag", f'"{self.edition}"')
        super().end_headers()
server = http.server.HTTPServer(("127.0.0.1", 0), Files)
threading.Thread(target=server.serve_forever, daemon=True).start()
def convert():
    command = [PROGRAM, "convert", f"http://127.0.0.1:{server.server_port}/wells.shp", "-", "--target-format", "csv"]
    return subprocess.run(command, env=os.environ | {"NO_PROXY": "127.0.0.1"}, capture_output=True, text=True)
for is_tagged in False, True:
    editions, asked = ["old", "old"], []
    mixed = convert()
    assert mixed.returncode == 1 and "changed while" in mixed.stderr, mixed
    asked = []
    assert "POINT (2 2)" in convert().stdout
    assert asked.count("/wells.dbf") == (1 if is_tagged else 2), asked
"#;
    py(&program, &format!("PROGRAM = {:?}{script}", env!("CARGO_BIN_EXE_datumsync")));
}

/// Records 0 to 4, two on a page.
fn two_from(start: usize) -> Vec<serde_json::Value> {
    (start..5).take(2).map(|id| json!({"id": id})).collect()
}

#[test]
fn pages_that_end_before_the_counted_last_are_refused() {
    let address = serve(|path, _| {
        let (api, number) = path.split_once("?at=").unwrap();
        let number: usize = number.parse().unwrap();
        let rows = two_from((2 * number).saturating_sub(2));
        match (api, number) {
            ("/gone", 3) => respond("404 Not Found", "", ""),
            ("/hole", 2) | ("/hollow", 3) => page("", json!({"data": [], "total_pages": 3})),
            ("/quota", 3) => page("", json!({"errorCode": "LIMIT", "errorMessage": "quota exceeded"})),
            ("/listed", 3) => page("", json!({"errors": [{"title": "quota exceeded"}]})),
            ("/bare", 2) => page("", json!({"reason": "quota exceeded"})),
            ("/bare", _) => page("", json!(rows)),
            _ => page("", json!({"data": rows, "total_pages": 3})),
        }
    });
    let run = |api: &str| convert(&program(), &format!("http://{address}/{api}?at={{page}}"), "csv");
    assert_eq!(run("whole").succeeds(), "id\n0\n1\n2\n3\n4\n");
    run("gone").fails(1, &["page 3", "404"]);
    for (apis, cause) in [(&["hole", "hollow"][..], "fewer records"), (&["quota", "listed", "bare"], "error message")] {
        apis.iter().for_each(|api| run(api).fails(1, &[cause]));
    }
}

#[test]
fn the_first_page_of_a_common_api_never_passes_for_all() {
    let address = serve(|path, _| {
        let (api, query) = path.split_once("?at=").unwrap_or((path, ""));
        let at: usize = query.parse().unwrap_or(0);
        let (rows, numbered) = (two_from(at), two_from((2 * at).saturating_sub(2)));
        let next = (at + 2 < 5).then(|| (at + 2).to_string());
        let body = match api {
            "/slack" => {
                json!({"ok": true, "members": rows, "response_metadata": {"next_cursor": next.unwrap_or_default()}})
            }
            "/plain" => json!({"items": rows, "cursor": next}),
            "/relay" => {
                json!({"items": rows, "pageInfo": {"hasNextPage": next.is_some(), "endCursor": (at + 2).to_string()}})
            }
            "/hubspot" => {
                let next = next.map(|next| json!({"next": {"link": format!("/hubspot?at={next}"), "after": next}}));
                json!({"results": rows, "paging": next})
            }
            "/laravel" | "/laravel.json" => {
                json!({"data": numbered, "meta": {"pagination": {"total": 5, "total_pages": 3}}})
            }
            "/wordpress" if at > 3 => return respond("400 Bad Request", "", ""),
            "/wordpress" => return page("X-WP-Total: 5\r\nX-WP-TotalPages: 3\r\n", json!(numbered)),
            "/invoice" => json!({"total": 150, "items": (0..5).map(|id| json!({"id": id})).collect::<Vec<_>>()}),
            _ => json!({"items": rows, "bookmark": next}),
        };
        page("", body)
    });
    let (program, all) = (program(), "id\n0\n1\n2\n3\n4\n");
    let run = |api: &str| convert(&program, &format!("http://{address}/{api}"), "csv");
    for (apis, placeholder) in
        [(["slack", "plain", "relay"], "{cursor}"), (["laravel", "laravel.json", "wordpress"], "{page}")]
    {
        for api in apis {
            run(api).fails(1, &["more records", placeholder]);
            assert_eq!(run(&format!("{api}?at={placeholder}")).succeeds(), all, "{api}");
        }
    }
    for api in ["hubspot", "hubspot?at={cursor}"] {
        assert_eq!(run(api).succeeds(), all, "{api}");
    }
    run("unusual?at={cursor}").fails(1, &["no cursor"]);
    run("invoice").fails(1, &["--format json"]);
    let whole =
        format!("NO_PROXY=127.0.0.1 $DATUMSYNC convert http://{address}/invoice - --format json --target-format csv");
    assert_eq!(program.shell(&whole).succeeds(), all);
}

#[test]
fn a_full_page_without_a_sign_of_paging_is_no_whole_and_deletes_nothing() {
    static READING: AtomicUsize = AtomicUsize::new(0);
    static HAS_GROWN: AtomicBool = AtomicBool::new(false);
    let address = serve(|path, _| {
        let (api, query) = path.split_once('?').unwrap_or((path, ""));
        let number =
            |name: &str| query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')?.parse().ok());
        let rows = |from: usize, size, all| (from..all).take(size).map(|id| json!({"id": id})).collect::<Vec<_>>();
        let earlier = number("page").map_or(0, |page: usize| page.saturating_sub(1));
        let body = match api {
            "/paged" => json!(rows(20 * earlier, 20, 45)),
            "/skipped.json" => json!({"rows": rows(number("$offset").unwrap_or(0), 20, 45)}),
            "/odd" => json!(rows(7 * earlier, 7, 45)),
            "/limited" => json!(rows(0, number("limit").unwrap(), 45)),
            "/sized" => json!({"pageSize": 7, "data": rows(0, 7, 45)}),
            "/marked" => json!({"bookmark": "g1", "docs": rows(0, 7, 45)}),
            "/spring" => json!({"last": false, "content": rows(0, 7, 45)}),
            "/strict" if !query.is_empty() => return respond("400 Bad Request", "", ""),
            "/brittle" if !query.is_empty() => return respond("500 Oops", "", ""),
            "/live" => json!(rows(READING.fetch_add(20, Ordering::Relaxed), 20, usize::MAX)),
            "/growing" if HAS_GROWN.load(Ordering::Relaxed) => json!(rows(20 * earlier, 20, 45)),
            "/growing" => json!(rows(26, 20, 45)),
            "/grow" => json!([{"was": HAS_GROWN.swap(true, Ordering::Relaxed)}]),
            _ => json!(rows(0, 20, 20)),
        };
        page("", body)
    });
    let program = program();
    let run = |api: &str| convert(&program, &format!("http://{address}/{api}"), "csv");
    for (api, cause) in [
        ("paged", "{page}"),
        ("skipped.json", "{offset}"),
        ("odd?page=1", "{page}"),
        ("limited?limit=7", "fill a page"),
        ("sized", "fill a page"),
        ("marked", "more records"),
        ("spring", "more records"),
    ] {
        run(api).fails(1, &[cause]);
    }
    for (api, count) in [
        ("paged?page={page}", 45),
        ("limited?limit=99", 45),
        ("whole", 20),
        ("strict", 20),
        ("brittle", 20),
        ("live", 20),
    ] {
        let ran = run(api);
        assert_eq!(ran.stderr.contains("exactly 20 records"), count == 20, "{api}: {}", ran.stderr);
        assert_eq!(ran.succeeds().lines().count(), 1 + count, "{api}");
    }
    program
        .write("p.toml", format!("name = 'p'\n[source]\nurl = 'http://{address}/growing'\n[target]\nurl = 'out.csv'"));
    let sync = || program.shell("NO_PROXY=127.0.0.1 $DATUMSYNC sync p.toml");
    sync().succeeds();
    let before = program.read("out.csv");
    run("grow").succeeds();
    sync().fails(1, &["more records"]);
    assert_eq!((before.lines().count(), program.read("out.csv")), (20, before));
}

#[test]
fn an_unchanged_cursor_leads_on_until_a_page_is_empty_or_comes_again() {
    static SCROLLED: AtomicUsize = AtomicUsize::new(0);
    let address = serve(|path, _| {
        let (api, cursor) = path.split_once("?at=").unwrap();
        let at: usize = cursor.parse().unwrap_or(0);
        page(
            "",
            match api {
                "/scroll" => json!({"data": two_from(SCROLLED.fetch_add(2, Ordering::SeqCst)), "cursor": "same"}),
                "/echo" => json!({"data": two_from(at), "cursor": (at + 2).min(4)}),
                _ => json!({"data": two_from(at), "cursor": 2, "has_more": true}),
            },
        )
    });
    let run = |api: &str| convert(&program(), &format!("http://{address}/{api}?at={{cursor}}"), "csv");
    for api in ["scroll", "echo"] {
        assert_eq!(run(api).succeeds(), "id\n0\n1\n2\n3\n4\n", "{api}");
    }
    run("stuck").fails(1, &["fewer records"]);
}

#[test]
fn a_sign_of_more_records_counts_in_each_usual_spelling() {
    let address = serve(|path, _| {
        let mut body = match path {
            "/number" => json!({"has_more": 1}),
            "/text" => json!({"has_more": "true"}),
            "/undone" => json!({"done": false}),
            "/whole" => json!({"has_more": 0, "done": true, "recordsTotal": 57, "recordsFiltered": 2}),
            total => json!({&total[1..]: 57}),
        };
        body["data"] = json!(two_from(0));
        page("", body)
    });
    let run = |api: &str| convert(&program(), &format!("http://{address}/{api}"), "csv");
    for api in ["number", "text", "undone", "totalSize", "recordsTotal", "total_rows"] {
        run(api).fails(1, &["more records"]);
    }
    assert_eq!(run("whole").succeeds(), "id\n0\n1\n");
}

#[test]
fn rows_that_leave_an_answer_of_a_round_size_are_not_taken_for_deleted() {
    static NEWEST: AtomicUsize = AtomicUsize::new(0);
    static CAP: AtomicUsize = AtomicUsize::new(0);
    let address = serve(|path, _| {
        let all = NEWEST.load(Ordering::SeqCst);
        let rows: Vec<_> = (0..all).rev().take(CAP.load(Ordering::SeqCst)).map(|id| json!({"id": id})).collect();
        page("", if path.starts_with("/counted") { json!({"total": rows.len(), "data": rows}) } else { json!(rows) })
    });
    let (feed, full) = ("'feed'\nmode = 'feed'", "capture = 'full'");
    // The table's size and the cap, before and after.
    for (api, source, table, target, sizes, code) in [
        ("log", "", "", "'out.csv'", [(30, 30), (31, 30)], 1),
        ("log", "", "", "'out.csv'", [(29, 30), (31, 30)], 1),
        ("log", "", "", "'out.csv'", [(120, 999), (120, 100)], 1),
        ("log", full, "", "'out.csv'", [(30, 30), (31, 30)], 1),
        ("log", "", "", feed, [(30, 30), (31, 30)], 1),
        ("log", "", "", "'out.csv'", [(29, 30), (30, 30)], 0),
        ("log", "", "", "'out.csv'", [(31, 99), (30, 99)], 0),
        ("log", "", "", "'out.csv'", [(37, 37), (38, 37)], 0),
        ("log", "", "", "'out.csv'\nmode = 'upsert'", [(30, 30), (31, 30)], 0),
        ("log", "", "max_deleted = '100%'", "'out.csv'", [(30, 30), (31, 30)], 0),
        ("counted", "", "", "'out.csv'", [(30, 30), (31, 30)], 0),
    ] {
        let program = program();
        let table = format!("name = '{api}'\nkey = ['id']\n{table}");
        crate::pipeline(&program, &format!("'http://{address}/{api}'\n{source}"), &table, target);
        let run = |command: &str, (all, cap): (usize, usize)| {
            NEWEST.store(all, Ordering::SeqCst);
            CAP.store(cap, Ordering::SeqCst);
            program.shell(&format!("NO_PROXY=127.0.0.1 $DATUMSYNC {command} p.toml"))
        };
        run("sync", sizes[0]).succeeds();
        if code == 1 {
            run("sync", sizes[1]).fails(1, &["may have capped", "{page}", "upsert"]);
        }
        run(if code == 1 { "sync --allow-mass-change" } else { "sync" }, sizes[1]).succeeds();
    }
    NEWEST.store(1200, Ordering::SeqCst);
    CAP.store(1000, Ordering::SeqCst);
    convert(&program(), &format!("http://{address}/log"), "csv").fails(1, &["exactly 1000", "--format json"]);
    assert_eq!(convert(&program(), &format!("http://{address}/log.json"), "csv").succeeds().lines().count(), 1001);
}

#[test]
fn no_note_names_a_list_that_the_pages_do_not_have() {
    let address = serve(|path, _| match path {
        "/first" => page("", json!({"results": [{"id": 1}], "next": "/second"})),
        _ => page("", json!({"results": [{"id": 2}], "next": null})),
    });
    let ran = convert(&program(), &format!("http://{address}/first"), "jsonl");
    assert!(!ran.stderr.contains("\"data\""), "{}", ran.stderr);
    assert_eq!(ran.succeeds().lines().count(), 2);
}
