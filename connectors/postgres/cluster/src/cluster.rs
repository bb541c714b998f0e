use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock};

use datumsync_testkit::Ran;

/// A server refuses to run as root.
const NOBODY: u32 = 65_534;

/// Clears up once its input ends, which happens however the test process does.
const JANITOR: &str = r#"trap '' INT TERM; read -r _; "$1" stop -s -m immediate -D "$2/data" 2>/dev/null; rm -rf "$2""#;

const SETTINGS: &str = "
    listen_addresses = '127.0.0.1'
    unix_socket_directories = ''
    fsync = off
    wal_level = logical
    max_replication_slots = 200
    max_wal_senders = 100
    max_connections = 300
    shared_buffers = 64MB
    shared_preload_libraries = 'postgis-3'
    timezone = 'Asia/Shanghai'
    datestyle = 'German, DMY'
";

/// A running server whose superuser `postgres` needs no password. Its zone and date style are not the usual ones.
pub struct Cluster {
    pub folder: PathBuf,
    pub port: u16,
    janitor: Child,
}

/// The newest of Debian's versions, or else the one in the path.
pub(crate) fn program(name: &str) -> PathBuf {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
    let newest = versions.map(|version| version.unwrap().path().join("bin")).filter(|bin| bin.join("initdb").exists());
    newest.max().unwrap_or_default().join(name)
}

impl Cluster {
    /// The one for all tests that leave their server alone.
    pub fn shared() -> Arc<Cluster> {
        static SHARED: LazyLock<Arc<Cluster>> = LazyLock::new(|| Cluster::new(""));
        SHARED.clone()
    }

    /// `settings` are lines of `postgresql.conf`.
    pub fn new(settings: &str) -> Arc<Cluster> {
        let folder = tempfile::tempdir().unwrap().keep();
        if folder.metadata().unwrap().uid() == 0 {
            std::os::unix::fs::chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut janitor = as_owner(&folder, Path::new("sh"));
        janitor.args(["-c", JANITOR, "janitor"]).arg(program("pg_ctl")).arg(&folder);
        let janitor = janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let cluster = Cluster { folder, port, janitor };
        cluster.shell("initdb -D data -U postgres -A trust -E UTF8 --no-locale --no-sync");
        cluster.append("postgresql.conf", &format!("{SETTINGS}\nport = {port}\n{settings}\n"));
        cluster.start();
        let template = "CREATE DATABASE spatial;\n\\c spatial\nCREATE EXTENSION postgis";
        cluster.psql("postgres", template).succeeds();
        Arc::new(cluster)
    }

    /// Runs a script as the server's user, in the folder that holds `data`, with the server's programs in the path.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        let path = format!("{}:{}", program("").display(), std::env::var("PATH").unwrap());
        let mut shell = as_owner(&self.folder, Path::new("sh"));
        shell.args(["-e", "-c", script]).env("PATH", path).env("PGPORT", self.port.to_string());
        Ran::from(shell.env("PGHOST", "127.0.0.1").env("PGUSER", "postgres").output().unwrap()).succeeds()
    }

    /// Adds to a file of the data folder.
    pub fn append(&self, file: &str, text: &str) {
        let file = std::fs::File::options().append(true).open(self.folder.join("data").join(file));
        file.unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub fn start(&self) {
        self.shell("pg_ctl start -w -t 120 -D data -l log || { cat log; exit 1; }");
    }

    /// Fails if something keeps the server from shutting down.
    pub fn stop(&self) {
        self.shell("pg_ctl stop -w -m fast -D data");
    }

    /// Ends the server at once, so that its next start has to recover.
    pub fn crash(&self) {
        self.shell("pg_ctl stop -w -m immediate -D data");
    }

    pub(crate) fn spawn_psql(&self, database: &str) -> Child {
        let mut psql = Command::new(program("psql"));
        psql.args(["-XqAt", "-v", "ON_ERROR_STOP=1", "-h", "127.0.0.1", "-U", "postgres", "-d", database]);
        psql.env("PGPORT", self.port.to_string()).env("PGCLIENTENCODING", "UTF8").env("PGSSLMODE", "disable");
        psql.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Runs a script up to its first error.
    pub fn psql(&self, database: &str, script: &str) -> Ran {
        let mut psql = self.spawn_psql(database);
        let mut input = psql.stdin.take().unwrap();
        std::thread::scope(|scope| {
            // It stops reading at an error.
            scope.spawn(move || input.write_all(script.as_bytes()));
            psql.wait_with_output().unwrap().into()
        })
    }
}

fn as_owner(folder: &Path, program: &Path) -> Command {
    let mut command = Command::new(program);
    if folder.metadata().unwrap().uid() == NOBODY {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(folder);
    command
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.janitor.wait();
    }
}
