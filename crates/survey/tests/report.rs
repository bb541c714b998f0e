#![cfg(test)]

use datumsync_geodesy::{Convention, Fit, Rejection, Request, Tolerance};
use datumsync_survey::{Language, Reading, Report, Secrets, read_document};

const TABLE: &str = "name,from_east,from_north,to_east,to_north,check
<b>,41234.567,28765.432,427734.771,2558866.130,
B,47234.567,28765.432,433734.765,2558866.134,
C,41234.567,35765.432,427734.769,2565866.135,
D,47234.567,35765.432,433734.763,2565866.129,
E,44234.567,31765.432,430734.768,2561866.131,
Wrong,45234.567,33765.432,431735.767,2563866.132,
Spare,43234.567,30765.432,429734.797,2560866.132,yes";

fn page(language: Language, tolerance: f64, with_secrets: bool) -> String {
    let document = read_document(TABLE.as_bytes(), Reading::default()).unwrap();
    let (model, tolerance) = (Some("auto".into()), Some(Tolerance::Metres(tolerance)));
    let request = Request { document: Some(document.clone()), model, tolerance, ..Default::default() };
    let fit = Fit::new(&request, Rejection::LeaveOneOut).unwrap();
    let all = Secrets { parameters: Some(Convention::CoordinateFrame), coordinates: document.control_points() };
    Report { fit: &fit, language, date: "2030-01-02", secrets: if with_secrets { all } else { Secrets::default() } }
        .html()
}

#[test]
fn coordinates_and_parameters_appear_only_when_asked_for() {
    let (plain, full) = (page(Language::English, 0.05, false), page(Language::English, 0.05, true));
    for secret in ["41234", "427734", "2558866", "386500", "shift_east"] {
        assert!(!plain.contains(secret) && full.contains(secret), "{secret}");
    }
}

#[test]
fn the_page_stands_alone_and_shows_each_kind_of_point() {
    let page = page(Language::English, 0.05, false);
    for wanted in [
        "Within the tolerance",
        "<tr class=\"dropped\"><td>Wrong",
        "<tr class=\"check\"><td>Spare",
        "&lt;b&gt;",
        "<svg",
    ] {
        assert!(page.contains(wanted), "{wanted}");
    }
    for unwanted in ["<b>", "<script", "http", "src=", "NaN"] {
        assert!(!page.contains(unwanted), "{unwanted}");
    }
}

#[test]
fn a_check_point_beyond_the_tolerance_fails_the_verdict_in_chinese_too() {
    let page = page(Language::Chinese, 0.02, false);
    assert!(page.contains("verdict failed") && page.contains("超出设定的限差 0.02 m") && !page.contains("Residuals"));
}
