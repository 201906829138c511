//! From the output of a failed action to the line that its target lacks.

use super::execute::Run;
use crate::error::Halt;
use graph_plan::layout::{OUT, beneath, split};
use memchr::memmem;
use rustix::fs::statvfs;
use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

const MOST_HINTS: usize = 5;
const SEARCHED_BYTES: usize = 64 << 10;
/// Not zero, since a compiler removes what it could not finish.
const NEARLY_FULL: u64 = 64 << 20;
const THE_RULE: &str = "it may read only its `inputs`, and write only to `{{out}}` and `$TMPDIR`; \
    a tool that writes beside its sources needs `writable-inputs`";

pub(super) fn for_failure(run: &Run<'_, '_>) -> Vec<String> {
    let log = run.log.tail(SEARCHED_BYTES);
    let mut hints = Vec::new();
    // In a private copy, an undeclared file is missing and not forbidden.
    let copied = run.opened.target.recipe.writable_inputs;
    let mut was_denied = false;
    for line in String::from_utf8_lossy(&log)
        .lines()
        .filter(|_| !run.opened.target.recipe.unconfined)
    {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| line.contains(phrase));
        let denied = says(&["ermission denied", "EACCES"]);
        was_denied |= denied;
        let missing = says(&["not found", "No such file", "No rule to make"]);
        let hint = words(line).into_iter().rev().find_map(|word| {
            let as_file = || {
                (denied || missing && copied)
                    .then(|| for_path(run, word))
                    .flatten()
            };
            as_file().or_else(|| missing.then(|| for_program(run, word, line)).flatten())
        });
        let wants_network = denied
            && says(&["connect", "socket", "bind"])
            && run.opened.head.kind == graph_kdl::Kind::Build;
        let hint = hint.or_else(|| {
            wants_network
                .then(|| "a build may use TCP only if it says so: add `network`".to_owned())
        });
        hints.extend(hint.filter(|hint| !hints.contains(hint)));
        if hints.len() == MOST_HINTS {
            break;
        }
    }
    hints.extend((was_denied && hints.is_empty()).then(|| THE_RULE.to_owned()));
    hints
}

/// An action that ran out of room is not at fault.
pub(super) fn blame(run: &Run<'_, '_>, halt: Halt) -> Halt {
    let is_full = |folder: &Path| {
        statvfs(folder).is_ok_and(|disk| disk.f_bavail * disk.f_frsize < NEARLY_FULL)
    };
    match halt {
        Halt::Failed(message)
            if memmem::find(&run.log.tail(SEARCHED_BYTES), b"No space left on device")
                .is_some()
                && (is_full(Path::new(OUT))
                    || run.folders.temp.as_deref().is_some_and(is_full)) =>
        {
            Halt::Surroundings(format!("{message}: the disk is full"))
        }
        other => other,
    }
}

/// What might be a path in a line: its words, and the longer stretches between quotes and colons.
fn words(line: &str) -> Vec<&str> {
    let stretches = || {
        line.split(['\'', '"', '`', '‘', '’', ':', '(', ')', '[', ']', ','])
            .map(str::trim)
    };
    let tails = stretches().flat_map(|stretch| {
        stretch
            .rmatch_indices(' ')
            .take(8)
            .map(move |(at, _)| &stretch[at + 1..])
    });
    stretches()
        .flat_map(str::split_whitespace)
        .chain(tails)
        .chain(stretches())
        .filter(|word| !word.is_empty())
        .collect()
}

fn for_path(run: &Run<'_, '_>, word: &str) -> Option<String> {
    let path = run.round.address.relative(run.folders.inside_cwd(word));
    let is_declared =
        run.inputs().any(|input| input.path == path) || beneath(&run.action.out, &path).is_some();
    if is_declared || !Path::new(&path).is_file() {
        return None;
    }
    if let Some(rest) = beneath(OUT, &path) {
        let owner = run.round.owner_of(&path);
        let guess = || {
            let (package, name) = split(split(rest).0);
            format!("//{package}:{name}")
        };
        let label = owner.map_or_else(guess, |id| run.round.plan[id].label.to_owned());
        return Some(format!(
            "`{path}` is an output that it did not declare: add `deps {label:?}`"
        ));
    }
    if path.starts_with('/') && is_executable(Path::new(&path)) {
        let is_tool = run
            .opened
            .kit
            .wants
            .tools
            .iter()
            .any(|(tool, _)| split(tool).1 == split(&path).1);
        let is_reporter = ["sh", "bash", "env"].contains(&split(&path).1);
        return (!is_tool && !is_reporter)
            .then(|| format!("`{path}` is not among its tools: add `tools {path:?}`"));
    }
    Some(format!(
        "`{path}` is not among its inputs: add `inputs {path:?}`"
    ))
}

fn for_program(run: &Run<'_, '_>, word: &str, line: &str) -> Option<String> {
    // As a shell, make, env or Python puts it.
    let after = line[line.rfind(word)? + word.len()..].trim_start_matches(['\'', '’', ':', ' ']);
    let is_subject = after.is_empty()
        || ["not found", "command not found", "No such file"]
            .iter()
            .any(|phrase| after.starts_with(phrase));

    let kit = &run.opened.kit;
    let is_given = || {
        kit.tools
            .iter()
            .chain(&kit.system)
            .any(|found| found.tool().links.iter().any(|(name, _)| name == word))
    };
    (is_subject && !word.contains('/') && is_installed(word) && !is_given())
        .then(|| format!("`{word}` is not among its tools: add `tools {word:?}`"))
}

pub(super) fn is_installed(name: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|folder| is_executable(&folder.join(name)))
}

fn is_executable(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
