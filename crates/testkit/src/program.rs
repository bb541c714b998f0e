//! Runs the program under test, and the independent tools that judge it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// The program, in a fresh folder that is its working directory.
pub struct Program {
    binary: &'static str,
    folder: TempDir,
}

impl Program {
    /// `binary` is `env!("CARGO_BIN_EXE_datumsync")`.
    pub fn new(binary: &'static str) -> Self {
        Program { binary, folder: tempfile::tempdir().unwrap() }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.binary);
        command.args(arguments).current_dir(self.folder()).env("DATUMSYNC_PYTHON", interpreter()).stdin(Stdio::null());
        command
    }

    /// `line` is split at spaces.
    pub fn run(&self, line: &str) -> Ran {
        self.run_with(&line.split(' ').collect::<Vec<_>>())
    }

    pub fn run_with(&self, arguments: &[&str]) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    pub fn start(&self, line: &str) -> Running {
        let mut command = self.command(&line.split(' ').collect::<Vec<_>>());
        Running(Some(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    /// Runs a shell script in the folder, with the program as `$DATUMSYNC`.
    pub fn shell(&self, script: &str) -> Ran {
        let mut shell = Command::new("bash");
        shell
            .args(["-e", "-c", script])
            .env("DATUMSYNC", self.binary)
            .env("DATUMSYNC_PYTHON", interpreter())
            .current_dir(self.folder());
        shell.output().unwrap().into()
    }
}

const PATIENCE: Duration = Duration::from_secs(120);

/// Killed when dropped, so that a failing test leaves no process behind.
pub struct Running(Option<Child>);

impl Running {
    pub fn wait(mut self) -> Ran {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }

    /// Like [`eventually`], but shows what the process printed if it ends first or nothing happens.
    #[track_caller]
    pub fn brings_about(&mut self, mut has_happened: impl FnMut() -> bool) {
        let child = self.0.as_mut().unwrap();
        let mut is_there = false;
        waits_for(|| {
            is_there = has_happened();
            is_there || child.try_wait().unwrap().is_some()
        });
        if !is_there {
            child.kill().unwrap();
            panic!("it never happened: {:#?}", Running(self.0.take()).wait());
        }
    }

    /// Sends SIGTERM and waits.
    pub fn stop(self) -> Ran {
        let id = self.0.as_ref().unwrap().id();
        assert!(Command::new("bash").args(["-c", &format!("kill {id}")]).status().unwrap().success());
        self.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

#[derive(Debug)]
#[must_use = "say which outcome is expected"]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ran { code: output.status.code(), stdout, stderr }
    }
}

impl Ran {
    /// Returns standard output.
    #[track_caller]
    pub fn exits(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn succeeds(self) -> String {
        self.exits(0)
    }

    #[track_caller]
    pub fn json(self, code: i32) -> Value {
        serde_json::from_str(&self.exits(code)).unwrap()
    }

    /// The message must name each of `words` and offer a cure.
    #[track_caller]
    pub fn fails(self, code: i32, words: &[&str]) {
        for word in words.iter().chain(&["help: "]) {
            assert!(self.stderr.contains(word), "{word:?} is not in:\n{}\n{}", self.stderr, self.stdout);
        }
        self.exits(code);
    }
}

/// Waits for what another process is about to do. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn eventually(has_happened: impl FnMut() -> bool) {
    assert!(waits_for(has_happened), "it never happened");
}

/// Returns false once its patience is gone.
fn waits_for(mut has_happened: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !has_happened() {
        if started.elapsed() > PATIENCE {
            return false;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    true
}

fn interpreter() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/venv/bin/python")
}

/// Runs Python with GDAL's bindings and geodiff in `folder`, and returns what it printed.
#[track_caller]
pub fn python(folder: &Path, script: &str) -> String {
    let script = format!("from osgeo import gdal, ogr, osr\ngdal.UseExceptions()\nogr.UseExceptions()\n{script}");
    let output = Command::new(interpreter()).args(["-c", &script]).current_dir(folder).output();
    Ran::from(output.expect("run scripts/test, which installs the tools that tests use")).succeeds()
}

/// A file of the sample data, for tests marked `#[ignore = "needs DATUMSYNC_SAMPLES"]`.
pub fn sample(name: &str) -> String {
    format!("{}/{name}", std::env::var("DATUMSYNC_SAMPLES").expect("DATUMSYNC_SAMPLES names the sample folder"))
}

pub(crate) fn wkt_of(srid: i32) -> String {
    static KNOWN: Mutex<BTreeMap<i32, String>> = Mutex::new(BTreeMap::new());
    let ask = || {
        let arguments = ["-q", "--single-line", "-o", "WKT1_GDAL", &format!("EPSG:{srid}")];
        Ran::from(Command::new("projinfo").args(arguments).output().unwrap()).succeeds().trim().replace('\'', "''")
    };
    KNOWN.lock().unwrap().entry(srid).or_insert_with(ask).clone()
}
