//! Shortcuts for the standard utilities that only move bytes about.
//!
//! They end in well under a millisecond, so a shell or a list of permitted programs is a large
//! share of their cost. They need neither: no shell has them built in, and they start nothing.

use super::{Launch, Process};
use crate::machine::Fitting;
use std::path::Path;

const SIMPLE_UTILITIES: [&str; 20] = [
    "base64",
    "cat",
    "chmod",
    "cksum",
    "cmp",
    "cp",
    "cut",
    "dd",
    "head",
    "ln",
    "md5sum",
    "mkdir",
    "mv",
    "od",
    "sha1sum",
    "sha256sum",
    "sha512sum",
    "tail",
    "touch",
    "wc",
];

fn is_simple(name: &str, fitting: &Fitting) -> bool {
    let is_the_systems = |program: &Path| {
        program
            .parent()
            .is_some_and(|folder| folder == "/usr/bin" || folder == "/bin")
    };
    SIMPLE_UTILITIES.contains(&name) && fitting.program(name).is_some_and(is_the_systems)
}

/// The words of a script in which a shell would find nothing but one command.
fn plain_words(script: &str) -> Option<Vec<String>> {
    let is_plain =
        |character: char| character.is_alphanumeric() || " '_./=,+:@%-".contains(character);
    script.chars().all(is_plain).then(|| shlex::split(script))?
}

impl Launch {
    /// Starts directly what a script would start, as make does.
    pub(super) fn skip_idle_shells(&mut self, fitting: &Fitting) {
        for process in &mut self.processes {
            let Some(script) = process.script.map(|at| &process.args[at]) else {
                continue;
            };
            if let Some(args) = plain_words(script)
                .filter(|args| args.first().is_some_and(|name| is_simple(name, fitting)))
            {
                *process = Process {
                    args,
                    shown: Some(script.clone()),
                    ..Process::default()
                };
            }
        }
    }

    pub(super) fn starts_no_other_program(&self, fitting: &Fitting) -> bool {
        self.processes
            .iter()
            .all(|process| is_simple(&process.args[0], fitting))
    }
}

#[cfg(test)]
mod tests {
    use super::plain_words;

    #[test]
    fn only_words_and_single_quotes_are_plain() {
        assert_eq!(
            plain_words("cp  'a b' 文/c''d ''").unwrap(),
            ["cp", "a b", "文/cd", ""]
        );
        for script in [
            "cp * x",
            "cp $a x",
            "cp a b; x",
            "cp a\nb",
            "cat > x",
            "cp ~ x",
            "cp a #b",
            "cp 'a",
            "cp a\\ b",
            "cp \"a\" b",
        ] {
            assert_eq!(plain_words(script), None, "{script}");
        }
    }
}
