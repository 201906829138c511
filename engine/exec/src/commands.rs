//! From an action's command to the process that carries it out.

use crate::OWN_PROGRAM;
use graph_action::layout::{OUT, ancestors, join, split};
use graph_action::{ActionError, ActionSpec, Command, ErrorContext, Helper, Program, quoted};
use std::fs;
use std::path::{Path, PathBuf};

/// Linux refuses a longer argument.
const LONGEST_ARGUMENT: usize = (128 << 10) - 1;

/// The absolute path of the folder `cwd`, where `root` stands for the root.
pub(crate) fn working_folder(root: &str, cwd: &str) -> Result<String, ActionError> {
    let folder = join(root, cwd);
    let is_link = |path: &str| path != OUT && Path::new(root).join(path).is_symlink();
    let problem = if cwd.is_empty() {
        return Ok(folder);
    } else if !Path::new(&folder).is_dir() {
        "which is no folder, or holds none of its inputs"
    } else if ancestors(cwd).chain([cwd]).any(is_link) {
        "which lies behind a symlink, from where `..` would lead astray: name the real folder"
    } else {
        return Ok(folder);
    };
    Err(ActionError::Failed(format!(
        "`cwd` names `{cwd}`, {problem}"
    )))
}

/// Outside the sandbox, `stdout=` would write through a link that an earlier command has left.
pub(crate) fn clear_stdout(
    spec: &ActionSpec,
    command: &Command,
    cwd: &str,
) -> Result<(), ActionError> {
    let Some(file) = command.stdout.as_ref().filter(|_| !spec.policy.confined) else {
        return Ok(());
    };
    let is_link =
        |folder: &&str| split(folder).1 != OUT && Path::new(cwd).join(folder).is_symlink();
    if let Some(link) = ancestors(file).find(is_link) {
        return Err(ActionError::Failed(format!(
            "`stdout=` names `{file}`, which lies behind the symlink `{link}`"
        )));
    }
    // If that fails, so does opening it.
    _ = fs::remove_file(Path::new(cwd).join(file));
    Ok(())
}

/// `find` gives the program for a name. A script that is too long for an argument goes in `temp`.
pub(crate) fn process(
    command: &Command,
    cwd: &str,
    temp: &Path,
    find: &dyn Fn(&str) -> Option<PathBuf>,
) -> Result<graph_process::ProcessSpec, ActionError> {
    let args = match &command.program {
        Program::Run(words) => words.clone(),
        Program::Script {
            shell,
            text,
            arguments,
        } => {
            let mut script = text.clone();
            if script.len() > LONGEST_ARGUMENT {
                let path = temp.join(".script");
                fs::write(&path, text).cannot("write a temporary file")?;
                script = format!(". {}", quoted(&path.to_string_lossy()));
            }
            shell
                .iter()
                .cloned()
                .chain([script, "sh".to_owned()])
                .chain(arguments.iter().cloned())
                .collect()
        }
        Program::Helper { helper, job, .. } => {
            if *helper == Helper::Console {
                // Inside the sandbox, other programs' open files cannot be seen.
                let session: graph_console::ConsoleJob =
                    serde_json::from_str(job).expect("it was written by this program");
                session
                    .check_serial_devices()
                    .map_err(ActionError::Infrastructure)?;
            }
            let mut args = Vec::from(["graph", "internal", helper.name()].map(str::to_owned));
            let mut rest = job.as_str();
            while !rest.is_empty() {
                let piece;
                (piece, rest) = rest.split_at(rest.floor_char_boundary(LONGEST_ARGUMENT));
                args.push(piece.to_owned());
            }
            args
        }
        Program::Fetch(_) => unreachable!("a download starts no process"),
    };
    let program = match &command.program {
        Program::Helper { .. } => OWN_PROGRAM.clone(),
        _ if args[0].contains('/') => PathBuf::from(&args[0]),
        _ => find(&args[0]).ok_or_else(|| {
            ActionError::Failed(format!("cannot start `{}`: it is not on PATH", args[0]))
        })?,
    };
    Ok(graph_process::ProcessSpec {
        program,
        args,
        env: Vec::new(),
        cwd: Some(cwd.into()),
        stdin: command.stdin.as_ref().map(PathBuf::from),
        stdout: command.stdout.as_ref().map(PathBuf::from),
    })
}
