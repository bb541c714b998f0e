//! People name a datum where a CRS is wanted. It has many, so the answer is how to find the code.

struct Datum {
    name: &'static str,
    /// In lower case, with only their letters and digits. A name may go on after them.
    spellings: &'static [&'static str],
    /// They stand for the datum only by themselves.
    years: &'static [&'static str],
    geographic: u32,
    /// The codes of the 3° Gauss-Krüger zone at 75°E, without and with its number before the eastings.
    first_zone: Option<[u32; 2]>,
}

const DATUMS: [Datum; 4] = [
    Datum {
        name: "CGCS2000",
        spellings: &["cgcs", "china2000", "chinageodetic", "国家2000", "大地2000", "2000国家", "2000大地", "2000坐标"],
        years: &["2000"],
        geographic: 4490,
        first_zone: Some([4534, 4513]),
    },
    Datum {
        name: "Xian 1980",
        spellings: &["xian", "西安", "1980西安", "80西安", "80坐标"],
        years: &["80", "1980"],
        geographic: 4610,
        first_zone: Some([2370, 2349]),
    },
    Datum {
        name: "Beijing 1954",
        spellings: &[
            "beijing54",
            "beijing1954",
            "bj54",
            "北京54",
            "北京1954",
            "1954北京",
            "1954年北京",
            "54北京",
            "54坐标",
        ],
        years: &["54", "1954"],
        geographic: 4214,
        first_zone: Some([2422, 2401]),
    },
    Datum {
        name: "WGS 84",
        spellings: &["wgs84", "wgs1984"],
        years: &["84", "1984"],
        geographic: 4326,
        first_zone: None,
    },
];

/// The name of the datum that the text stands for, and how to choose among its CRSs.
pub(super) fn advice(text: &str) -> Option<(&'static str, String)> {
    let bare: String = text.to_lowercase().chars().filter(|letter| letter.is_alphanumeric()).collect();
    let bare = bare.trim_start_matches("gcs");
    let is_named =
        |datum: &&Datum| datum.years.contains(&bare) || datum.spellings.iter().any(|own| bare.starts_with(own));
    let Datum { name, geographic, first_zone, .. } = DATUMS.iter().find(is_named)?;
    let metres = match first_zone {
        Some([plain, numbered]) => format!(
            "take the 3° Gauss-Krüger zone whose central meridian is the multiple of 3 nearest to the data. At 114°E \
             that is EPSG:{} if eastings have six digits, or EPSG:{} if they start with the zone's number, 38. Add 1 \
             for each 3° further east, from 75°E to 135°E",
            plain + 13,
            numbered + 13
        ),
        None => "add the UTM zone's number to 32600, or south of the equator to 32700: 114°E to 120°E is EPSG:32650"
            .to_owned(),
    };
    Some((name, format!("for longitude and latitude, give EPSG:{geographic}. For metres, {metres}")))
}
