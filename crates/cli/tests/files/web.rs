use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use datumsync_testkit::{Program, Ran};
use serde_json::json;

use crate::{ORDERS, orders, program};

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
    for api in ["header", "body", "ogc", "numbered?at={page}", "offset?at={offset}", "cursor?at={cursor}"] {
        assert_eq!(
            convert(&program, &format!("http://{address}/{api}"), "csv").succeeds(),
            "id\n0\n1\n2\n3\n4\n",
            "{api}"
        );
    }
    for (api, cause) in [("offset", "{offset}"), ("cursor", "{cursor}"), ("failing", "503"), ("circular", "repeats")] {
        convert(&program, &format!("http://{address}/{api}"), "csv").fails(1, &[cause]);
    }
}
