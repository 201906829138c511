//! One test program, as Cargo would have started it.
//!
//! Cargo is given `graph` as its runner. The runner only prints how it was started, so the step
//! learns each program's exact arguments, folder and variables, and can start it itself.

use crate::layout::{CHANNEL_VARIABLE, text};
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::process::{CommandExt, parent_id};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

/// Set for a test program that may be answered from the cache.
pub const TEST_VARIABLE: &str = "GRAPH_CARGO_TEST";

/// Begins what the runner prints.
const MARK: &[u8] = b"\0graph test program ";
/// Only the standard harness reads this variable, so only its programs hold the name.
const STANDARD_HARNESS: &[u8] = b"RUST_TEST_TIME_UNIT";
const TIMING: [&str; 2] = ["-Zunstable-options", "--report-time"];

/// What the step tells its runner.
#[derive(Serialize, Deserialize)]
pub(crate) struct Runner {
    /// The variables that tests get and compilers do not.
    pub env: Vec<(String, String)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TestProgram {
    path: PathBuf,
    args: Vec<String>,
    folder: PathBuf,
    env: Vec<(OsString, OsString)>,
}

impl Runner {
    /// The value for `--config` that makes it the runner wherever no platform has its own.
    pub(crate) fn setting(&self) -> io::Result<String> {
        let (graph, job) = (text(&env::current_exe()?), serde_json::to_string(self)?);
        let words = toml::Value::from(vec![&*graph, "internal", "cargo-runner", &job]);
        Ok(format!("target.'cfg(all())'.runner={words}"))
    }

    pub(crate) fn run(self, path: &Path, args: &[String]) -> io::Result<()> {
        let own = env::vars_os().filter(|(name, _)| name != CHANNEL_VARIABLE);
        let added = self.env.into_iter().map(|it| (it.0.into(), it.1.into()));
        let program = TestProgram {
            path: path.into(),
            args: args.into(),
            folder: env::current_dir()?,
            env: own.chain(added).collect(),
        };
        // rustdoc starts the runner too, and waits for the verdict.
        let parent = fs::read(format!("/proc/{}/comm", parent_id()));
        if !parent.is_ok_and(|it| it == b"cargo\n") {
            return Err(program.plain_command().exec());
        }
        io::stdout().write_all(&[MARK, &serde_json::to_vec(&program)?, b"\n"].concat())
    }
}

impl TestProgram {
    /// From a line of Cargo's output, if the runner printed into it. A progress bar may come first.
    pub(crate) fn of_line(line: &[u8]) -> Option<serde_json::Result<Self>> {
        let start = memchr::memmem::find(line, MARK)? + MARK.len();
        Some(serde_json::from_slice(&line[start..]))
    }

    fn variable(&self, name: &str) -> Option<&OsStr> {
        let found = self.env.iter().find(|it| it.0 == name);
        found.map(|it| it.1.as_os_str())
    }

    /// As `tests/cli.rs (cli-0123456789abcdef) of app`. `source` is the first part, if Cargo said it.
    pub(crate) fn title(&self, source: Option<&str>) -> String {
        let file = self.path.file_name().unwrap_or_default().display();
        let package = self.variable("CARGO_PKG_NAME").unwrap_or_default();
        let source = source.unwrap_or("tests");
        format!("{source} ({file}) of {}", package.display())
    }

    /// Whether its tests were told to run one at a time.
    pub(crate) fn is_serial(&self) -> bool {
        let line = format!(" {} ", self.args.join(" ").replace('=', " "));
        line.contains(" --test-threads 1 ")
            || self.variable("RUST_TEST_THREADS") == Some("1".as_ref())
    }

    fn plain_command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.current_dir(&self.folder).env_clear();
        command.envs(self.env.iter().cloned()).args(&self.args);
        command
    }

    /// With the options that make it print each test's duration, if it takes them.
    pub(crate) fn command(&self) -> Command {
        let timed = || {
            let mut command = self.plain_command();
            // The harness asks only whether it is set, and to rustc an empty value means nothing.
            let bootstrap = self.variable("RUSTC_BOOTSTRAP").unwrap_or_default();
            command.env("RUSTC_BOOTSTRAP", bootstrap).args(TIMING);
            command
        };
        let is_standard = |bytes: Vec<u8>| memchr::memmem::find(&bytes, STANDARD_HARNESS).is_some();
        let takes_them = || {
            let mut trial = timed();
            trial
                .arg("--list")
                .stdout(Stdio::null())
                .stderr(Stdio::null());
            trial.status().is_ok_and(|it| it.success())
        };
        let is_timed = !self.args.iter().any(|it| it == "--")
            && fs::read(&self.path).is_ok_and(is_standard)
            && takes_them();
        let mut command = if is_timed {
            timed()
        } else {
            self.plain_command()
        };
        command.env(TEST_VARIABLE, "1");
        command
    }
}
