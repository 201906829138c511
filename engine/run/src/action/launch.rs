//! An action's body as a list of plain processes.

use super::{Action, output_names};
use crate::error::{Context, Halt};
use crate::machine::{NEUTRAL_PWD, OWN_PROGRAM, is_compiler};
use crate::round::Round;
use crate::target::Opened;
use graph_kdl::{Body, Hole, Kind, Step, Text};
use graph_plan::layout::{beneath, file_part, join, normalize};
use graph_process::Exit;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

/// A console keeps its own time, and gets this much longer to say where it was.
const CONSOLE_GRACE: Duration = Duration::from_secs(10);
/// Linux refuses a longer argument.
const LONGEST_ARGUMENT: usize = (128 << 10) - 1;

/// The value of `{{alias.attribute}}`.
pub(crate) type Boards<'b> = &'b dyn Fn(&str, &str) -> Option<String>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub processes: Vec<Process>,
    /// The declared variables. A later one replaces an earlier one of its name.
    pub env: Vec<(String, String)>,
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
    script: Option<usize>,
    /// How to show it, where its arguments would mean nothing to the user.
    shown: Option<String>,
}

pub(crate) fn quoted(word: &str) -> String {
    shlex::Quoter::new()
        .allow_nul(true)
        .quote(word)
        .map_or_else(|_| word.to_owned(), Into::into)
}

impl Process {
    /// One of `graph`'s own helpers.
    pub(crate) fn internal(name: &str, argument: &impl Serialize, shown: String) -> Self {
        let json = serde_json::to_string(argument).expect("plain data serialises");
        let args = ["graph", "internal", name, &json].map(str::to_owned).into();
        Self {
            program: Some(OWN_PROGRAM.clone()),
            args,
            shown: Some(shown),
            ..Self::default()
        }
    }

    fn shell(script: &Text, fill: &dyn Fn(&Hole) -> Vec<String>) -> Self {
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
    /// `out` is the action's own `{{out}}`, or a folder in it for one of several boards.
    pub(crate) fn new<'a>(
        round: &Round<'a>,
        opened: &Opened<'a>,
        action: &Action,
        out: &str,
        boards: Boards<'_>,
    ) -> Result<Self, Halt> {
        let (recipe, file) = (&opened.target.recipe, action.file.as_deref());
        let unknown = RefCell::new(None);
        let fill = |hole: &Hole| match hole {
            Hole::Inputs => {
                let mut listed: Vec<&String> = opened
                    .shared
                    .iter()
                    .chain(&action.own)
                    .filter(|input| input.listed)
                    .map(|input| &input.path)
                    .collect();
                listed.sort_unstable();
                listed.dedup();
                listed.into_iter().map(|path| as_operand(path)).collect()
            }
            Hole::Output { label, glob } => {
                opened
                    .outputs_named(round, label, glob.as_ref(), file)
                    .words
            }
            Hole::Board { alias, attribute } => {
                Vec::from_iter(boards(alias, attribute).or_else(|| {
                    unknown.replace(Some(format!(
                        "the board held as `{alias}` has no attribute `{attribute}`"
                    )));
                    None
                }))
            }
            _ => fill_place(hole, out, round.root, file),
        };
        let env = recipe
            .env
            .iter()
            .map(|(name, value)| (name.clone(), value.string(&fill)))
            .collect();
        let mut launch = Self {
            env,
            timeout: recipe.timeout,
            ..Self::default()
        };
        match &recipe.body {
            Body::Steps(steps) => {
                for step in steps {
                    launch
                        .processes
                        .push(process_of(step, opened, action, out, &fill)?);
                }
            }
            Body::Console(session) => {
                let holes = session
                    .texts()
                    .into_iter()
                    .flat_map(Text::holes)
                    .filter(|hole| !matches!(hole, Hole::Recorded(_)));
                let job = graph_console::Job {
                    session: (**session).clone(),
                    values: holes.map(|hole| (hole.clone(), fill(hole))).collect(),
                    out: out.to_owned(),
                    timeout: recipe.timeout,
                    interactive: opened.head.kind == Kind::Task,
                };
                let programs: Vec<String> = session
                    .programs()
                    .iter()
                    .map(|program| program.string(&fill))
                    .collect();
                launch.processes.push(Process::internal(
                    "console",
                    &job,
                    format!("(a console script over {})", programs.join(", ")),
                ));
                launch.timeout = recipe.timeout.map(|timeout| timeout + CONSOLE_GRACE);
            }
            Body::Fetch(_) | Body::Nothing => {}
        }
        if opened.head.kind == Kind::Task && round.plan.requested.contains(&opened.node) {
            let arguments = || round.request.arguments.iter().cloned();
            let last = launch.processes.len().saturating_sub(1);
            for (position, process) in launch.processes.iter_mut().enumerate() {
                if process.script.is_some() || position == last && process.program.is_none() {
                    process.args.extend(arguments());
                }
            }
        }
        unknown
            .take()
            .map_or(Ok(launch), |message| Err(Halt::Failed(message)))
    }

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
        if is_compiler(&args[0]) {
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
        let subject = match process.program.is_some() || process.script.is_some() {
            true => "it".to_owned(),
            false => format!("`{name}`"),
        };
        Err(Halt::Failed(match exit {
            Exit::Code(0) => return Ok(()),
            Exit::Cancelled => return Err(Halt::Cancelled),
            // Its log has the reason. A code here would be mistaken for the guest's.
            Exit::Code(1) if process.program.is_some() && process.args[2] == "console" => {
                "its console session failed".to_owned()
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
            Exit::NotStarted(error) => format!("cannot start `{name}`: {error}"),
        }))
    }
}

/// What a hole becomes that depends only on where the action is.
pub(super) fn fill_place(hole: &Hole, out: &str, root: &Path, file: Option<&str>) -> Vec<String> {
    let part = file.and_then(|file| file_part(hole, file));
    Vec::from_iter(match hole {
        Hole::Out => Some(out.to_owned()),
        Hole::Root => Some(root.to_string_lossy().into_owned()),
        Hole::Stem => part.map(str::to_owned),
        _ => part.map(as_operand),
    })
}

/// A path that no program can take for an option.
pub(super) fn as_operand(path: &str) -> String {
    if path.starts_with('-') {
        format!("./{path}")
    } else {
        path.to_owned()
    }
}

fn process_of(
    step: &Step,
    opened: &Opened<'_>,
    action: &Action,
    out: &str,
    fill: &dyn Fn(&Hole) -> Vec<String>,
) -> Result<Process, Halt> {
    match step {
        Step::Sh(script) => Ok(Process::shell(script, fill)),
        Step::Cargo(step) => Ok(super::cargo::process(step, out, fill)),
        Step::Run {
            argv,
            stdout,
            stdin,
        } => {
            let args: Vec<String> = argv.iter().flat_map(|word| word.words(fill)).collect();
            if args.is_empty() {
                return Err(Halt::Failed(
                    "`run` has no program: its first word is an empty list".to_owned(),
                ));
            }
            let stdout = stdout
                .as_ref()
                .map(|name| output_names(name, action.file.as_deref()))
                .transpose()?;
            let stdin = stdin.as_ref().map(|path| normalize(&path.string(fill)));
            // `graph` opens it, so the sandbox cannot tell that it was not declared.
            let is_declared = |path: &String| {
                opened.head.kind == Kind::Task
                    || path.starts_with("/dev/")
                    || beneath(out, path).is_some()
                    || opened
                        .shared
                        .iter()
                        .chain(&action.own)
                        .any(|input| input.path == *path)
            };
            if let Some(path) = stdin.as_ref().filter(|path| !is_declared(path)) {
                return Err(Halt::Failed(format!(
                    "`stdin` names `{path}`, which is not among its inputs"
                )));
            }
            Ok(Process {
                args,
                stdin,
                stdout: stdout.map(|name| join(out, &name.concat())),
                ..Process::default()
            })
        }
    }
}
