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
fn a_second_column_under_a_coordinates_heading_stops_the_run() {
    let program = shifting();
    program.write("side.csv", "n,X,Y,n,X,Y\na,2520000,400000,b,2520001,400001\n");
    program.run(&format!("convert side.csv out.csv {FLAGS}")).fails(1, &["X_5"]);
    program.write("case.json", r#"[{"X": 2520000, "Y": 400000}, {"x": 2520001, "y": 400001}]"#);
    program.run(&format!("convert case.json out.csv {FLAGS}")).fails(1, &["\"x\""]);
    program.write("other.csv", "n,X,Y,X_2000\na,2520000,400000,1\n");
    program.run(&format!("convert other.csv out.csv {FLAGS}")).succeeds();
}

#[test]
fn a_file_of_a_pattern_that_lacks_the_coordinate_columns_stops_the_run() {
    let program = shifting();
    program.write("day-1.csv", "n,X,Y\na,2520000,400000\n");
    program.write("day-2.csv", "n,X(m),Y(m)\nb,2520001,400001\n");
    program.run(&format!("convert day-*.csv out.csv {FLAGS}")).fails(1, &["day-2.csv", "coordinate column"]);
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
