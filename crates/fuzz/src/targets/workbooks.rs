use crate::texts;

pub fn part(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok_and(datumsync_workbook::fuzz::part)
}

pub fn part_seeds() -> Vec<Vec<u8>> {
    texts(&[
        r#"<?xml version="1.0"?><worksheet><dimension ref="A1:C3"/><sheetData><row r="1" spans="1:3">
        <c r="A1" t="s"><v>0</v></c><c r="B1" s="2" t="s"><v> 1 </v></c><c r="AC1"/></row><row/>
        <row><c><f>A1*2</f><v>4</v></c><c r="B3"><f t="shared" ref="B3:C3">1</f></c></row></sheetData></worksheet>"#,
        r#"<!DOCTYPE s><x:s><x:row r='3' a='">'><!-- <c> --><x:c r="C3" t="inlineStr"><x:is><x:t><![CDATA[</地>]]></x:t>
        </x:is></x:c ></x:row><x:row r="18446744073709551615"/><x:row/></x:s>"#,
        r#"<sst><si><t>甲</t></si><si><r><t xml:space="preserve"> &amp;</t></r></si><si/></sst>"#,
        r#"<w><calcPr calcId="1" fullCalcOnLoad="0"/><Override PartName="/xl/calcChain.xml"/><Relationship Id="a"/></w>"#,
    ])
}
