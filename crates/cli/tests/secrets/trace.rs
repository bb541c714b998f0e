//! Records everything that a process hands to the system, and searches it for marked values.

use std::path::Path;
use std::process::{Command, Stdio};

use datumsync_testkit::Ran;

use crate::office::Office;

/// Byte strings that must not be seen, each with a name for the report.
#[derive(Clone, Default)]
pub struct Marks(Vec<(String, Vec<u8>)>);

impl Marks {
    pub fn bytes(&mut self, name: &str, bytes: &[u8]) {
        self.0.push((name.to_owned(), bytes.to_vec()));
    }

    pub fn text(&mut self, text: &str) {
        self.bytes(text, text.as_bytes());
        self.bytes(text, &text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    }

    /// Only the leading digits and bytes count, so that a rounded or fitted value is found too.
    pub fn number(&mut self, value: f64) {
        for printed in [format!("{:.15}", value.abs()), format!("{:.15e}", value.abs())] {
            self.text(&printed.trim_start_matches(['0', '.'])[..9]);
        }
        for signed in [value, -value] {
            self.bytes(&format!("{signed} in binary"), &signed.to_le_bytes()[2..]);
            self.bytes(&format!("{signed} in binary"), &signed.to_be_bytes()[..6]);
        }
    }

    pub fn found_in(&self, haystack: &[u8], place: &str) -> Vec<String> {
        let is_in = |mark: &[u8]| haystack.windows(mark.len()).any(|at| at[0] == mark[0] && at == mark);
        self.0.iter().filter(|(_, mark)| is_in(mark)).map(|(name, _)| format!("{name} in {place}")).collect()
    }

    /// Catches what was written through a memory map, which no trace shows.
    pub fn found_under(&self, folder: &Path) -> Vec<String> {
        let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let search = |path: &Path| match path.extension() {
            _ if path.is_dir() => self.found_under(path),
            Some(extension) if extension == "key" => Vec::new(),
            _ => self.found_in(&std::fs::read(path).unwrap(), &path.to_string_lossy()),
        };
        paths.flat_map(|path| search(&path)).collect()
    }
}

pub struct Trace {
    pub ran: Ran,
    /// Every system call with its arguments in full, less the data that was read.
    pub calls: Vec<u8>,
}

impl Trace {
    /// Runs `command` with the most verbose logging. A program that it starts is traced up to and including its
    /// arguments and environment.
    pub fn of(office: &Office, command: &Command) -> Trace {
        let log = office.safe.path("trace");
        let mut strace = Command::new("strace");
        strace.args(["-f", "-qq", "-v", "-xx", "-s", "16777216", "--detach-on=execve", "-o"]).arg(&log);
        strace.arg("--raw=read,pread64,readv,preadv,recvfrom,recvmsg,getrandom");
        // Only root can read the calls of a process that is not dumpable, so that one request is left out.
        strace.arg("--inject=prctl:retval=0");
        strace.arg(command.get_program()).args(command.get_args()).stdin(Stdio::null());
        office.environment(&mut strace);
        strace.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        strace.envs([("PROJ_DEBUG", "3"), ("CPL_DEBUG", "ON"), ("RUST_LOG", "trace"), ("RUST_BACKTRACE", "full")]);
        let ran = Ran::from(strace.output().expect("install strace"));
        let log = std::fs::read_to_string(log).unwrap();
        // The first call is the test's own start of the program, with the PIN in its environment.
        let calls = unescape(log.split_once('\n').unwrap_or_else(|| panic!("strace failed: {}", ran.stderr)).1);
        let trace = Trace { ran, calls };
        let said = trace.ran.stderr.lines().chain(trace.ran.stdout.lines()).next().expect("the run said nothing");
        assert!(trace.position(said).is_some(), "the trace is blind: it lacks {said:?}");
        trace
    }

    pub fn position(&self, text: &str) -> Option<usize> {
        self.calls.windows(text.len()).position(|window| window == text.as_bytes())
    }
}

/// strace writes each byte of a string as `\xHH`.
fn unescape(log: &str) -> Vec<u8> {
    let mut parts = log.split("\\x");
    let mut bytes = parts.next().unwrap().as_bytes().to_vec();
    for part in parts {
        bytes.push(u8::from_str_radix(&part[..2], 16).unwrap());
        bytes.extend(&part.as_bytes()[2..]);
    }
    bytes
}
