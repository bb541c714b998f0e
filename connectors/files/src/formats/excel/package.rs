//! The parts of an .xlsx file that stand around its sheets (ECMA-376, parts 1 and 2).

const XML: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\" standalone=\"yes\"?>\n";
const MAIN: &str = "http://schemas.openxmlformats.org/spreadsheetml/2006/main";
const PACKAGE: &str = "http://schemas.openxmlformats.org/package/2006";
const RELATION: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
const TYPE: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml";

pub const SHEET_END: &str = "</sheetData></worksheet>";

/// The values are indexes into the workbook's cell formats.
#[derive(Clone, Copy)]
pub enum Look {
    Plain,
    /// Stays text even when it is edited.
    Text,
    Date,
    Time,
    Timestamp,
    Heading,
}

pub fn sheet_path(number: usize) -> String {
    format!("xl/worksheets/sheet{number}.xml")
}

/// A frozen header, and columns wide enough for a date to show.
pub fn sheet_start(widths: impl Iterator<Item = usize>) -> String {
    let column = |(width, number)| format!(r#"<col min="{number}" max="{number}" width="{width}" customWidth="1"/>"#);
    let columns: String = widths.zip(1_usize..).map(column).collect();
    let columns = if columns.is_empty() { columns } else { format!("<cols>{columns}</cols>") };
    let pane = r#"<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>"#;
    let view = format!(r#"<sheetViews><sheetView workbookViewId="0">{pane}</sheetView></sheetViews>"#);
    format!(r#"{XML}<worksheet xmlns="{MAIN}">{view}{columns}<sheetData>"#)
}

/// The path and content of each part, given the sheets' names as XML text.
pub fn parts(sheets: &[String]) -> [(&'static str, String); 5] {
    let each = |item: &dyn Fn(usize, &str) -> String| {
        sheets.iter().zip(1..).map(|(name, number)| item(number, name)).collect::<String>()
    };
    let typed = |path: &str, kind: &str| format!(r#"<Override PartName="/{path}" ContentType="{TYPE}.{kind}+xml"/>"#);
    let relation = |id: usize, kind: &str, path: &str| {
        format!(r#"<Relationship Id="rId{id}" Type="{RELATION}/{kind}" Target="{path}"/>"#)
    };
    let relations =
        |items: String| format!(r#"{XML}<Relationships xmlns="{PACKAGE}/relationships">{items}</Relationships>"#);
    let types = [
        r#"<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>"#
            .to_owned(),
        r#"<Default Extension="xml" ContentType="application/xml"/>"#.to_owned(),
        typed("xl/workbook.xml", "sheet.main"),
        typed("xl/styles.xml", "styles"),
        each(&|number, _| typed(&sheet_path(number), "worksheet")),
    ];
    let listed = each(&|number, name| format!(r#"<sheet name="{name}" sheetId="{number}" r:id="rId{number}"/>"#));
    let related = each(&|number, _| relation(number, "worksheet", &sheet_path(number)["xl/".len()..]));
    let views = "<bookViews><workbookView/></bookViews>";
    [
        ("[Content_Types].xml", format!(r#"{XML}<Types xmlns="{PACKAGE}/content-types">{}</Types>"#, types.concat())),
        ("_rels/.rels", relations(relation(1, "officeDocument", "xl/workbook.xml"))),
        (
            "xl/workbook.xml",
            format!(
                r#"{XML}<workbook xmlns="{MAIN}" xmlns:r="{RELATION}">{views}<sheets>{listed}</sheets></workbook>"#
            ),
        ),
        ("xl/_rels/workbook.xml.rels", relations(related + &relation(sheets.len() + 1, "styles", "styles.xml"))),
        ("xl/styles.xml", styles()),
    ]
}

fn styles() -> String {
    // Number format and font, in the order of `Look`. Formats below 164 are built in.
    let looks = [(0, 0), (49, 0), (164, 0), (21, 0), (165, 0), (49, 1)].map(|(format, font)| {
        format!(r#"<xf numFmtId="{format}" fontId="{font}" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/>"#)
    });
    let font = r#"<sz val="11"/><name val="Calibri"/>"#;
    [
        &format!(r#"{XML}<styleSheet xmlns="{MAIN}">"#),
        r#"<numFmts count="2"><numFmt numFmtId="164" formatCode="yyyy\-mm\-dd"/>"#,
        r#"<numFmt numFmtId="165" formatCode="yyyy\-mm\-dd\ hh:mm:ss"/></numFmts>"#,
        &format!(r#"<fonts count="2"><font>{font}</font><font><b/>{font}</font></fonts>"#),
        r#"<fills count="2"><fill><patternFill patternType="none"/></fill>"#,
        r#"<fill><patternFill patternType="gray125"/></fill></fills>"#,
        r#"<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>"#,
        r#"<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>"#,
        &format!(r#"<cellXfs count="{}">{}</cellXfs>"#, looks.len(), looks.concat()),
        r#"<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>"#,
    ]
    .concat()
}
