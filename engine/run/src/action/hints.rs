//! From the output of a failed action to the line that its target lacks.

use super::execute::Run;
use crate::error::Halt;
use graph_kdl::Kind;
use graph_plan::layout::{OUT, beneath, split};
use memchr::memmem;
use rustix::fs::statvfs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{env, iter};

const MOST_HINTS: usize = 5;
const SEARCHED_BYTES: usize = 64 << 10;
/// Not zero, since a compiler removes what it could not finish.
const NEARLY_FULL: u64 = 64 << 20;
const DENIED: &[&str] = &["ermission denied", "EACCES"];
const MISSING: &[&str] = &["not found", "No such file", "No rule to make"];
const THE_RULE: &str = "it may read only its `inputs`, and write only to `{{out}}` and `$TMPDIR`; \
    a tool that writes beside its sources needs `writable-inputs`";

pub(super) fn for_failure(run: &Run<'_, '_>) -> Vec<String> {
    if run.opened.target.recipe.unconfined {
        return Vec::new();
    }
    let log = run.log.tail(SEARCHED_BYTES);
    let log = String::from_utf8_lossy(&log);
    let mut hints = Vec::new();
    for hint in log.lines().filter_map(|line| for_line(run, line)) {
        if !hints.contains(&hint) {
            hints.push(hint);
        }
        if hints.len() == MOST_HINTS {
            break;
        }
    }
    if hints.is_empty() && says(&log, DENIED) {
        hints.push(THE_RULE.to_owned());
    }
    hints
}

fn says(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

fn for_line(run: &Run<'_, '_>, line: &str) -> Option<String> {
    let (denied, missing) = (says(line, DENIED), says(line, MISSING));
    // In a private copy, an undeclared file is missing and not forbidden.
    let may_name_a_file = denied || missing && run.opened.target.recipe.writable_inputs;
    let for_word = |word| {
        let as_file = may_name_a_file.then(|| for_path(run, word)).flatten();
        as_file.or_else(|| missing.then(|| for_program(run, word, line))?)
    };
    let wants_network =
        denied && says(line, &["connect", "socket", "bind"]) && run.opened.head.kind == Kind::Build;
    let for_network = || {
        wants_network.then(|| "a build may use TCP only if it says so: add `network`".to_owned())
    };
    words(line)
        .into_iter()
        .rev()
        .find_map(for_word)
        .or_else(for_network)
}

/// An action that ran out of room is not at fault.
pub(super) fn blame(run: &Run<'_, '_>, halt: Halt) -> Halt {
    let has_less_than = |room: u64| {
        let mut disks = iter::once(Path::new(OUT))
            .chain(run.folders.temp.as_deref())
            .flat_map(statvfs);
        disks.any(|disk| disk.f_blocks > 0 && disk.f_bavail * disk.f_frsize < room)
    };
    let says_so =
        || memmem::find(&run.log.tail(SEARCHED_BYTES), b"No space left on device").is_some();
    match halt {
        // Some programs do not say why they could not write.
        Halt::Failed(message) if has_less_than(if says_so() { NEARLY_FULL } else { 1 }) => {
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
