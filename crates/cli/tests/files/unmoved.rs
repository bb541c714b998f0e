//! No coordinate passes a transformation unmoved.

use datumsync_testkit::Program;

use crate::{program, py};

const FLAGS: &str = "--from EPSG:2435 --to EPSG:4547 --east Y --north X --parameters shift.json";

fn shifting() -> Program {
    let program = program();
    let parameters = r#"{"shift_east": 100, "shift_north": 200, "rotation_arcsec": 0, "scale_ppm": 0}"#;
    program.write("shift.json", format!(r#"{{"model": "similarity", "parameters": {parameters}}}"#));
    program
}

#[test]
fn a_coordinate_formula_without_a_saved_value_is_a_faulty_row() {
    let program = shifting();
    py(
        &program,
        r#"
import openpyxl
book = openpyxl.Workbook()
for row in [["n", "X", "Y"], ["a", 2520000, 400000], ["b", "=B2+1", "=C2+1"]]: book.active.append(row)
book.save("in.xlsx")
"#,
    );
    for target in ["out.csv", "out.xlsx"] {
        program.run(&format!("convert in.xlsx {target} {FLAGS}")).fails(1, &["row 3", "never calculated"]);
    }
}
