//! Links the system's PROJ, the same copy that GDAL uses.

fn main() {
    if let Err(error) = pkg_config::Config::new().atleast_version("9.1").probe("proj") {
        println!(
            "cargo::error=PROJ 9.1 or later was not found. On Debian or Ubuntu: apt install libproj-dev pkg-config"
        );
        eprintln!("{error}");
    }
}
