//! What the end of a command means for its action.

use graph_action::{ActionError, ActionSpec, Command, Helper, Program};
use graph_process::{Exit, Stream};
use rustix::io::Errno;
use std::io::{self, ErrorKind};
use std::path::Path;

/// How a shell reports a command that SIGPIPE ended.
const BROKEN_PIPE: i32 = 128 + 13;

/// Whether the action goes on. `cwd` is where the command ran.
pub(crate) fn judge(
    spec: &ActionSpec,
    command: &Command,
    cwd: &str,
    exit: Exit,
) -> Result<(), ActionError> {
    let (name, subject) = match &command.program {
        Program::Run(words) => (&*words[0], format!("`{}`", words[0])),
        Program::Script { shell, .. } => (&*shell[0], "it".to_owned()),
        Program::Helper { .. } | Program::Fetch(_) => ("graph", "it".to_owned()),
    };
    let is_console = matches!(
        command.program,
        Program::Helper {
            helper: Helper::Console,
            ..
        }
    );
    Err(ActionError::Failed(match exit {
        Exit::Code(0) => return Ok(()),
        Exit::Cancelled => return Err(ActionError::Cancelled),
        // Its log has the reason. A code here would be mistaken for the guest's.
        Exit::Code(1) if is_console => "its console session failed".to_owned(),
        Exit::Code(code) if is_console && code == i32::from(graph_console::HOST_FAILED) => {
            return Err(ActionError::Infrastructure(
                "its console could not be opened".to_owned(),
            ));
        }
        Exit::Code(BROKEN_PIPE) if matches!(command.program, Program::Script { .. }) => format!(
            "it exited with {BROKEN_PIPE}: a command got SIGPIPE, because the next in its pipeline stopped reading; if that is meant, write `{{ COMMAND || true; }} | …`"
        ),
        Exit::Code(code) => format!("{subject} exited with {code}"),
        Exit::Signal(signal) => format!("{subject} was killed by signal {signal}"),
        Exit::TimedOut => format!(
            "it timed out after {:?}",
            spec.policy.timeout.unwrap_or_default()
        ),
        Exit::NotRedirected(stream, error) => {
            let path = if stream == Stream::Input {
                &command.stdin
            } else {
                &command.stdout
            };
            format!(
                "cannot open `{}`: {error}",
                path.as_deref().unwrap_or_default()
            )
        }
        Exit::NotStarted(error) => not_started(
            name,
            &error,
            name.contains('/') && Path::new(cwd).join(name).is_file(),
        ),
    }))
}

fn not_started(name: &str, error: &io::Error, is_a_file: bool) -> String {
    let why = match error.kind() {
        ErrorKind::ArgumentListTooLong => {
            return format!(
                "`{name}` has too many arguments: pass them in a file, or through `xargs` in a `sh` body"
            );
        }
        ErrorKind::PermissionDenied => {
            "it must be executable and an input, and a script's interpreter must be in `tools`"
        }
        _ if Errno::from_io_error(error) == Some(Errno::NOEXEC) => {
            "it is no program for this machine, nor a script whose first bytes are `#!`; a byte order mark may not come before them"
        }
        ErrorKind::NotFound if is_a_file => {
            "it is not among the inputs, or the interpreter that it names is missing; if it is a script with CRLF line ends, save it with LF"
        }
        _ => &error.to_string(),
    };
    format!("cannot start `{name}`: {why}")
}
