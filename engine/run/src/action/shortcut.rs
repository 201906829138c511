//! Shortcuts for the standard utilities that only move bytes about.
//!
//! They end in well under a millisecond, so a shell or a list of permitted programs is a large
//! share of their cost. They need neither: no shell has them built in, and they start nothing.

use super::{Launch, Process};
use crate::fitting::Fitting;
use graph_plan::layout::split;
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

/// The one command of a script, if all else that a shell would do is to create a file in `out`
/// for its standard output.
fn plain_command(script: &str, out: &str) -> Option<Process> {
    let (command, stdout) = match script.split_once(" >") {
        None => (script, None),
        Some((command, file)) => {
            let [file] = <[String; 1]>::try_from(plain_words(file)?).ok()?;
            // Deeper down, a symlink could lead `graph` where the sandbox would not let a shell go.
            (command, Some((split(&file).0 == out).then_some(file)?))
        }
    };
    Some(Process {
        args: plain_words(command)?,
        stdout,
        shown: Some(script.to_owned()),
        ..Process::default()
    })
}

/// The words of a text in which a shell would find nothing but words.
fn plain_words(script: &str) -> Option<Vec<String>> {
    let is_plain =
        |character: char| character.is_alphanumeric() || " '_./=,+:@%-".contains(character);
    script.chars().all(is_plain).then(|| shlex::split(script))?
}

impl Launch {
    /// Starts directly what a script would start, as make does.
    pub(super) fn skip_idle_shells(&mut self, fitting: &Fitting) {
        for (position, process) in self.processes.iter_mut().enumerate() {
            let Some(script) = process.script.map(|at| &process.args[at]) else {
                continue;
            };
            // An earlier step may have left a symlink or a FIFO where the output goes.
            if let Some(plain) = plain_command(script, &self.out)
                && (position == 0 || plain.stdout.is_none())
                && plain
                    .args
                    .first()
                    .is_some_and(|name| is_simple(name, fitting))
            {
                *process = plain;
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
    use super::*;

    #[test]
    fn only_a_file_right_in_the_output_folder_is_opened_for_it() {
        let plain = plain_command("cat a > 'out/b c'", "out").unwrap();
        assert_eq!(
            (plain.args, plain.stdout),
            (vec!["cat".into(), "a".into()], Some("out/b c".into()))
        );
        for script in [
            "cat a > b",
            "cat a > out/b/c",
            "cat a >> out/b",
            "cat a 2> out/b",
            "cat a > out/b c",
            "cat ' > out/b'",
            "cat > out/b > out/c",
        ] {
            assert!(plain_command(script, "out").is_none(), "{script}");
        }
    }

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
