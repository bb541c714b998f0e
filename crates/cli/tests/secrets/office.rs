//! An office with a few parcels on a city grid, and parameters whose digits occur nowhere else.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use datumsync_testkit::{Cell, Database, GeoPackage, Program, Ran, point};

pub const SHIFT_EAST: f64 = 386_517.293_846_1;
pub const SHIFT_NORTH: f64 = 2_530_149.718_362_5;
pub const ROTATION_ARCSEC: f64 = -1_037.264_918_3;
pub const SCALE_PPM: f64 = 61.837_492_6;
pub const PIN: &str = "pin-5081726394";
pub const SOFTHSM: &str = "/usr/lib/softhsm/libsofthsm2.so";

pub const PARCELS: [[f64; 2]; 3] = [[40_120.5, 28_011.25], [41_300.0, 29_500.75], [45_000.125, 21_000.0]];
pub const CONTROL: [[f64; 2]; 5] = [
    [31_872.461_39, 17_364.829_17],
    [52_918.374_62, 18_273.645_51],
    [53_746.281_93, 36_481.927_35],
    [32_659.183_47, 37_192.846_53],
    [42_837.465_19, 26_574.839_21],
];

pub const COMMAND: &str = r#"{ command = ["./reader"] }"#;
pub const VAULT: &str = r#"{ vault = "city.vault", license = "office.license", identity = "office.key" }"#;
pub const TOKEN: &str = r#"{ pkcs11 = { module = "/usr/lib/softhsm/libsofthsm2.so", token = "survey", label = "city", pin = "${env:PIN}" } }"#;

pub fn document() -> String {
    format!(
        r#"{{"model": "similarity", "parameters": {{"shift_east": {SHIFT_EAST}, "shift_north": {SHIFT_NORTH},
            "rotation_arcsec": {ROTATION_ARCSEC}, "scale_ppm": {SCALE_PPM}}}}}"#
    )
}

/// The same transformation as a table of control points.
pub fn table() -> String {
    let rows = CONTROL.iter().enumerate().map(|(index, &[east, north])| {
        let [to_east, to_north] = image([east, north]);
        format!("P{index},{east},{north},{to_east},{to_north}\n")
    });
    "name,from_east,from_north,to_east,to_north\n".to_owned() + &rows.collect::<String>()
}

pub fn image([east, north]: [f64; 2]) -> [f64; 2] {
    let (scale, (sin, cos)) = (1.0 + SCALE_PPM * 1e-6, (ROTATION_ARCSEC / 3600.0).to_radians().sin_cos());
    [SHIFT_EAST + scale * (cos * east + sin * north), SHIFT_NORTH + scale * (cos * north - sin * east)]
}

pub struct Office {
    pub program: Program,
    /// What only the parameters' owner may see. It is apart, so that the office's folder can be searched.
    pub safe: Program,
    pub source: GeoPackage,
    pub target: GeoPackage,
}

impl Office {
    /// Its pipeline file, `job.toml`, takes the parameters from a command.
    pub fn new() -> Office {
        let [program, safe] = [(); 2].map(|()| Program::new(env!("CARGO_BIN_EXE_datumsync")));
        let [source, target] = ["city.gpkg", "out.gpkg"].map(|name| GeoPackage(program.path(name)));
        let office = Office { program, safe, source, target };
        office.source.create("parcels", "fid {id}, holder TEXT", Some(("POINT", 2435)));
        office.source.execute("UPDATE gpkg_geometry_columns SET srs_id = -1; UPDATE gpkg_contents SET srs_id = -1");
        office
            .source
            .execute("INSERT INTO gpkg_spatial_ref_sys VALUES ('Undefined', -1, 'NONE', -1, 'undefined', NULL)");
        PARCELS.into_iter().for_each(|place| office.add_parcel(place));
        office.safe.write("parameters", document());
        office.set_reader("cat $PARAMETERS");
        office.configure(COMMAND, "");
        office
    }

    pub fn add_parcel(&self, [east, north]: [f64; 2]) {
        let geometry = self.source.geometry(&point(east, north), -1);
        self.source.execute(&format!("INSERT INTO parcels (holder, geom) VALUES ('Li', {geometry})"));
    }

    /// Writes the program `./reader`.
    pub fn set_reader(&self, script: &str) {
        self.safe.write("reader", format!("#!/bin/sh\nPARAMETERS={}\n{script}\n", self.parameters()));
        // A file that this process had open for writing could be busy while another test's child still holds it.
        self.program.shell(&format!("cp {} reader", self.safe.path("reader").display())).succeeds();
        std::fs::set_permissions(self.program.path("reader"), PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// The path of the parameters in the safe.
    pub fn parameters(&self) -> String {
        self.safe.path("parameters").display().to_string()
    }

    /// `more` continues `[transform]`.
    pub fn configure(&self, parameters: &str, more: &str) {
        let head = "name = 'parcels'\n[source]\nurl = 'city.gpkg'\n[target]\nurl = 'out.gpkg'\n";
        let transform = format!("[transform]\nto = 'EPSG:4547'\nparameters = {parameters}\n{more}\n");
        self.program.write("job.toml", head.to_owned() + &transform);
    }

    pub fn environment(&self, command: &mut Command) {
        command.current_dir(self.program.folder()).env("TMPDIR", self.program.folder());
        command.env("SOFTHSM2_CONF", self.program.path("softhsm.conf")).env("PIN", PIN);
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program.command(&line.split(' ').collect::<Vec<_>>());
        self.environment(&mut command);
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        self.command(line).output().unwrap().into()
    }

    /// Makes both keys, seals the parameters, licenses them and switches the pipeline over.
    pub fn use_vault(&self) {
        self.run("vault keygen owner.key").succeeds();
        self.run("vault keygen office.key").succeeds();
        self.run(&format!("vault seal city.vault {} --identity owner.key", self.parameters())).succeeds();
        self.license("--expires 30d");
        self.configure(VAULT, "");
    }

    pub fn license(&self, terms: &str) {
        let facts = self.run("vault inspect office.key --json").json(0);
        let office = facts["public_key"].as_str().unwrap();
        let line = "vault license city.vault office.license --identity owner.key --replace";
        self.run(&format!("{line} --office {office} {terms}")).succeeds();
    }

    /// Sets up a SoftHSM token, loads the parameters and switches the pipeline over.
    pub fn use_token(&self) {
        let tokens = self.program.path("tokens");
        std::fs::create_dir(&tokens).unwrap();
        self.program.write("softhsm.conf", format!("directories.tokendir = {}\n", tokens.display()));
        let mut initialize = Command::new("softhsm2-util");
        initialize.args(["--init-token", "--free", "--label", "survey", "--so-pin", "officer", "--pin", PIN]);
        self.environment(&mut initialize);
        Ran::from(initialize.output().expect("install softhsm2")).succeeds();
        self.configure(TOKEN, "");
        self.run(&format!("vault load-token {} --config job.toml", self.parameters())).succeeds();
    }

    pub fn pull_token(&self) {
        self.program.shell("mv tokens pulled; mkdir tokens").succeeds();
    }

    #[track_caller]
    pub fn assert_holds(&self, parcels: &[[f64; 2]]) {
        let rows = self.target.rows("parcels", &["geom"]).unwrap();
        assert_eq!(rows.len(), parcels.len());
        for (row, &parcel) in rows.iter().zip(parcels) {
            let Cell::Blob(wkb) = &row[0] else { panic!("{row:?}") };
            for (bytes, expected) in wkb[5..].as_chunks().0.iter().zip(image(parcel)) {
                assert!((f64::from_le_bytes(*bytes) - expected).abs() < 1e-5, "{parcel:?}");
            }
        }
    }
}
