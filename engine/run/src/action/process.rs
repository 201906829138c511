//! A list of plain processes, and running it.

use crate::error::{Context, Halt};
use crate::fitting::NEUTRAL_PWD;
use crate::machine::OWN_PROGRAM;
use graph_kdl::{Hole, Text};
use graph_plan::layout::split;
use graph_process::{Cancel, Command, Confinement, Exit, JobSlots, Limits, Slot};
use rustix::fs::OFlags;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Linux refuses a longer argument.
const LONGEST_ARGUMENT: usize = (128 << 10) - 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub processes: Vec<Process>,
    /// The declared variables. A later one replaces an earlier one of its name.
    pub env: Vec<(String, String)>,
    /// Its `{{out}}`.
    pub out: String,
    /// The current folder, if not the root.
    pub cwd: Option<PathBuf>,
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Process {
    /// `graph` itself, for one of its helpers.
    pub program: Option<PathBuf>,
    /// The tool that the first argument names.
    pub resolved: Option<PathBuf>,
    pub args: Vec<String>,
    /// Relative to the root.
    pub stdin: Option<String>,
    pub stdout: Option<String>,
    /// The position of a shell's script among its arguments.
    pub(super) script: Option<usize>,
    /// How to show it, where its arguments would mean nothing to the user.
    pub(super) shown: Option<String>,
}

pub(crate) fn quoted(word: &str) -> String {
    shlex::Quoter::new()
        .allow_nul(true)
        .quote(word)
        .map_or_else(|_| word.to_owned(), Into::into)
}

impl Process {
    /// One of `graph`'s own helpers. It joins its arguments, since the kernel limits each.
    pub(crate) fn internal(name: &str, argument: &impl Serialize, shown: String) -> Self {
        let json = serde_json::to_string(argument).expect("plain data serialises");
        let mut args = Vec::from(["graph", "internal", name].map(str::to_owned));
        let mut rest = json.as_str();
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rest.floor_char_boundary(LONGEST_ARGUMENT));
            args.push(piece.to_owned());
        }
        Self {
            program: Some(OWN_PROGRAM.clone()),
            args,
            shown: Some(shown),
            ..Self::default()
        }
    }

    pub(super) fn shell(script: &Text, fill: &dyn Fn(&Hole) -> Vec<String>) -> Self {
        // dash has no `pipefail`, and bash is slow to start.
        let shell: &[&str] = match script.has_pipe() {
            true => &[
                "bash",
                "-O",
                "xpg_echo",
                "-O",
                "inherit_errexit",
                "-o",
                "pipefail",
                "-ec",
            ],
            false => &["sh", "-ec"],
        };
        let args = shell
            .iter()
            .map(|word| (*word).to_owned())
            .chain([script.script(fill), "sh".to_owned()])
            .collect();
        Self {
            args,
            script: Some(shell.len()),
            ..Self::default()
        }
    }

    /// The same command, behind a shell that opens its standard input inside the sandbox.
    pub(super) fn opening_its_own_stdin(mut self) -> Self {
        let shown = Some(self.line());
        let Some(path) = self.stdin.take() else {
            return self;
        };
        let script = format!("exec \"$@\" < {}", quoted(&path));
        self.args
            .splice(..0, ["sh", "-c", &script, "sh"].map(str::to_owned));
        Self {
            script: Some(2),
            shown,
            ..self
        }
    }

    /// Opens the files for its standard input and output.
    pub(crate) fn open_redirections(&self) -> Result<[Option<File>; 2], Halt> {
        let open = |path: &Option<String>, how: fn(&str) -> io::Result<File>| {
            let Some(path) = path else { return Ok(None) };
            let unopened = |error| Halt::Failed(format!("cannot open `{path}`: {error}"));
            how(path).map(Some).map_err(unopened)
        };
        Ok([
            open(&self.stdin, |path| File::open(path))?,
            open(&self.stdout, create)?,
        ])
    }

    pub(crate) fn path(&self) -> &Path {
        self.program
            .as_deref()
            .or(self.resolved.as_deref())
            .unwrap_or(Path::new(&self.args[0]))
    }

    fn line(&self) -> String {
        let redirects = [("<", &self.stdin), (">", &self.stdout)];
        let redirects = redirects
            .into_iter()
            .filter_map(|(sign, path)| Some(format!("{sign} {}", quoted(path.as_ref()?))));
        let words = || {
            self.args
                .iter()
                .map(|word| quoted(word))
                .chain(redirects.clone())
                .collect::<Vec<_>>()
                .join(" ")
        };
        self.shown
            .clone()
            .or_else(|| Some(self.args[self.script?].clone()))
            .unwrap_or_else(words)
    }
}

impl Launch {
    /// Moves each script that is too long for an argument to a file in `folder`.
    pub(crate) fn spill_long_scripts(&mut self, folder: &Path) -> Result<(), Halt> {
        for (position, process) in self.processes.iter_mut().enumerate() {
            if let Some(script) = process
                .script
                .map(|at| &mut process.args[at])
                .filter(|script| script.len() > LONGEST_ARGUMENT)
            {
                let path = folder.join(format!(".script-{position}"));
                fs::write(&path, &script).cannot("write a temporary file")?;
                process.shown = Some(std::mem::replace(
                    script,
                    format!(". {}", quoted(&path.to_string_lossy())),
                ));
            }
        }
        Ok(())
    }

    /// What a process of a `build` or a `test` starts with.
    pub(super) fn args_and_env(&self, process: &Process) -> (Vec<String>, Vec<(String, String)>) {
        let (mut args, mut env) = (process.args.clone(), self.env.clone());
        if graph_tools::is_c_compiler(split(&args[0]).1) {
            // By its bare name, it would look for its parts beside its wrapper on `PATH`.
            args[0] = process.path().to_string_lossy().into_owned();
            env.push(("PWD".to_owned(), NEUTRAL_PWD.to_owned()));
        }
        (args, env)
    }

    /// `graph` lies elsewhere on a worker.
    pub(crate) fn start_helpers_with(&mut self, graph: &Path) {
        let helpers = self
            .processes
            .iter_mut()
            .flat_map(|process| &mut process.program);
        helpers.for_each(|program| graph.clone_into(program));
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        self.processes.iter().map(Process::line).collect()
    }

    /// Whether the action goes on after one of its processes has ended.
    pub(crate) fn judge(&self, process: &Process, exit: Exit) -> Result<(), Halt> {
        let name = &process.args[0];
        let is_console = process.program.is_some() && process.args[2] == "console";
        let subject = match process.program.is_some() || process.script.is_some() {
            true => "it".to_owned(),
            false => format!("`{name}`"),
        };
        Err(Halt::Failed(match exit {
            Exit::Code(0) => return Ok(()),
            Exit::Cancelled => return Err(Halt::Cancelled),
            // Its log has the reason. A code here would be mistaken for the guest's.
            Exit::Code(1) if is_console => "its console session failed".to_owned(),
            Exit::Code(code) if is_console && code == i32::from(graph_console::HOST_FAILED) => {
                return Err(Halt::Surroundings(
                    "its console could not be opened".to_owned(),
                ));
            }
            Exit::Code(code) => format!("{subject} exited with {code}"),
            Exit::Signal(signal) => format!("{subject} was killed by signal {signal}"),
            Exit::TimedOut => format!("it timed out after {:?}", self.timeout.unwrap_or_default()),
            Exit::NotStarted(error) if error.kind() == io::ErrorKind::ArgumentListTooLong => {
                format!(
                    "`{name}` has too many arguments: pass them in a file, or through `xargs` in a `sh` body"
                )
            }
            Exit::NotStarted(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                format!(
                    "cannot start `{name}`: it must be executable and an input, and a script's interpreter must be in `tools`"
                )
            }
            Exit::NotStarted(error) if Errno::from_io_error(&error) == Some(Errno::NOEXEC) => {
                format!(
                    "cannot start `{name}`: it is no program for this machine, nor a script whose first bytes are `#!`; a byte order mark may not come before them"
                )
            }
            Exit::NotStarted(error)
                if error.kind() == io::ErrorKind::NotFound
                    && name.contains('/')
                    && Path::new(name).is_file() =>
            {
                format!(
                    "cannot start `{name}`: the interpreter that it names is missing; if it is a script with CRLF line ends, save it with LF"
                )
            }
            Exit::NotStarted(error) => format!("cannot start `{name}`: {error}"),
        }))
    }

    /// Runs the processes in order, until one fails.
    pub(crate) fn run(
        &self,
        slot: &mut Slot,
        confinement: Option<&Confinement>,
        cancel: &Cancel,
        jobs: &JobSlots,
        print: &mut dyn FnMut(&[u8]),
    ) -> Result<(), Halt> {
        let deadline = self.timeout.map(|timeout| Instant::now() + timeout);
        let limits = Limits {
            deadline,
            cancel,
            jobs: Some(jobs),
        };
        self.processes.iter().try_for_each(|process| {
            let [stdin, stdout] = process.open_redirections()?;
            let (args, env) = self.args_and_env(process);
            let command = Command {
                program: process.path().to_owned(),
                args,
                env,
                cwd: self.cwd.clone(),
                stdin,
                stdout,
            };
            let exit = slot.run(&command, confinement, limits, print);
            self.judge(process, exit.cannot("run a process")?)
        })
    }
}

/// `graph` opens it outside the sandbox, so it must neither follow a symlink that an earlier step
/// left, nor wait for a FIFO.
fn create(path: &str) -> io::Result<File> {
    let mut options = File::options();
    options.write(true).create(true).truncate(true);
    options
        .custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32)
        .open(path)
}
