//! From an action's body to its processes.

use super::{Action, Launch, Process, output_names};
use crate::error::Halt;
use crate::round::Round;
use crate::target::Opened;
use graph_kdl::console::Session;
use graph_kdl::{Body, Hole, Kind, Step, Text};
use graph_plan::layout::{beneath, file_part, join, normalize};
use std::cell::RefCell;
use std::path::Path;
use std::time::Duration;

/// A console keeps its own time, and gets this much longer to say where it was.
const CONSOLE_GRACE: Duration = Duration::from_secs(10);

/// The value of `{{alias.attribute}}`.
pub(crate) type Boards<'b> = &'b dyn Fn(&str, &str) -> Option<String>;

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
            Hole::Inputs => listed_inputs(opened, action),
            Hole::Output { label, glob } => {
                opened
                    .outputs_named(round, label, glob.as_ref(), file)
                    .words
            }
            Hole::Board { alias, attribute } => {
                let value = boards(alias, attribute);
                if value.is_none() {
                    unknown.replace(Some(format!(
                        "the board held as `{alias}` has no attribute `{attribute}`"
                    )));
                }
                Vec::from_iter(value)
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
            out: out.to_owned(),
            timeout: recipe.timeout,
            ..Self::default()
        };
        let is_asked_for =
            opened.head.kind == Kind::Task && round.plan.requested.contains(&opened.node);
        let arguments = if is_asked_for {
            &round.request.arguments[..]
        } else {
            &[]
        };
        match &recipe.body {
            Body::Steps(steps) => {
                for (position, step) in steps.iter().enumerate() {
                    // Every script has them as "$@", and the last program gets them.
                    let takes = matches!(step, Step::Sh(_)) || position + 1 == steps.len();
                    let arguments = if takes { arguments } else { &[] };
                    let mut process = process_of(step, opened, action, out, &fill, arguments)?;
                    if !matches!(step, Step::Cargo(_)) {
                        process.args.extend_from_slice(arguments);
                    }
                    launch.processes.push(process);
                }
            }
            Body::Console(_) if !arguments.is_empty() => {
                return Err(Halt::Failed(
                    "a console takes no arguments: use a variable, as in `NAME=value`".to_owned(),
                ));
            }
            Body::Console(session) => {
                launch.processes.push(console(session, opened, out, &fill));
                launch.timeout = recipe.timeout.map(|timeout| timeout + CONSOLE_GRACE);
            }
            Body::Fetch(_) | Body::Nothing => {}
        }
        unknown
            .take()
            .map_or(Ok(launch), |message| Err(Halt::Failed(message)))
    }
}

/// `{{inputs}}`
fn listed_inputs(opened: &Opened<'_>, action: &Action) -> Vec<String> {
    let inputs = opened.shared.iter().chain(&action.own);
    let mut paths: Vec<&str> = inputs.filter(|it| it.listed).map(|it| &*it.path).collect();
    paths.sort_unstable();
    paths.dedup();
    paths.into_iter().map(as_operand).collect()
}

/// The helper that runs a console's script. It is given the value of each hole that is known now.
fn console(
    session: &Session,
    opened: &Opened<'_>,
    out: &str,
    fill: &dyn Fn(&Hole) -> Vec<String>,
) -> Process {
    let holes = session.texts().into_iter().flat_map(Text::holes);
    let known = holes.filter(|hole| !matches!(hole, Hole::Recorded(_)));
    let job = graph_console::Job {
        session: session.clone(),
        values: known.map(|hole| (hole.clone(), fill(hole))).collect(),
        out: out.to_owned(),
        timeout: opened.target.recipe.timeout,
        interactive: opened.head.kind == Kind::Task,
    };
    let names: Vec<&str> = session.consoles.iter().map(|it| &*it.name).collect();
    Process::internal(
        "console",
        &job,
        format!("(a console script over {})", names.join(", ")),
    )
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
    arguments: &[String],
) -> Result<Process, Halt> {
    match step {
        Step::Sh(script) => Ok(Process::shell(script, fill)),
        Step::Cargo(step) => Ok(super::cargo::process(step, out, fill, arguments)),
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
            let process = Process {
                args,
                stdin,
                stdout: stdout.map(|name| join(out, &name.concat())),
                ..Process::default()
            };
            guard_stdin(process, opened, action, out)
        }
    }
}

/// `graph` opens a standard input itself, where the sandbox cannot tell what that reaches.
fn guard_stdin(
    process: Process,
    opened: &Opened<'_>,
    action: &Action,
    out: &str,
) -> Result<Process, Halt> {
    let is_guarded = |path: &&str| opened.head.kind != Kind::Task && !path.starts_with("/dev/");
    let Some(path) = process.stdin.as_deref().filter(is_guarded) else {
        return Ok(process);
    };
    // An earlier step may have made it, or replaced it with a symlink.
    if opened.target.recipe.writable_inputs || beneath(out, path).is_some() {
        return Ok(process.opening_its_own_stdin());
    }
    match undeclared(path, opened, action) {
        Some(path) => Err(Halt::Failed(format!(
            "`stdin` names `{path}`, which is not among its inputs"
        ))),
        None => Ok(process),
    }
}

/// The undeclared file, if any, that reading `path` would reach.
fn undeclared(path: &str, opened: &Opened<'_>, action: &Action) -> Option<String> {
    let Some(input) = opened.input(action, path) else {
        return Some(path.to_owned());
    };
    if !input.is_bare_link {
        return None;
    }
    let real = Path::new(path).canonicalize().ok()?;
    let mut inputs = opened.shared.iter().chain(&action.own);
    let is_keyed = inputs.any(|input| {
        let path = Path::new(&input.path);
        !path.is_symlink() && path.canonicalize().is_ok_and(|path| path == real)
    });
    (!is_keyed).then(|| real.to_string_lossy().into_owned())
}
