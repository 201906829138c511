//! What a configure step's script may ask about a file that it does not read.
//!
//! Such a step calls `stat` on every source, nearly always only to see that it is there.

use super::is_code;
use graph_action::layout::split;
use memchr::memmem;
use std::cell::LazyCell;
use std::fs;

const SCRIPTS: [&str; 4] = ["CMakeLists.txt", ".cmake", "meson.build", "/configure"];
/// These are in lower case, with no spaces or quotes. After these, CMake may ask anything.
const COMPUTED: [&str; 4] = ["file($", "file(#", "file([", "cmake_language("];
const OF_SIZES: [&str; 3] = ["file(size", "file(different", ".size("];
const OF_AGES: [&str; 5] = [
    "mtime",
    "is_newer_than",
    "file(timestamp",
    "file(copy",
    "file(install",
];
/// These are whole words.
const OF_AGES_IN_A_SHELL: [&[u8]; 2] = [b"-nt", b"-ot"];

#[derive(Default)]
pub(crate) struct Questions {
    pub size: bool,
    pub age: bool,
}

impl Questions {
    pub(crate) fn in_file(path: &str, is_systems: bool) -> Self {
        if !may_be_a_script(path, is_systems) {
            return Self::default();
        }
        let text = fs::read(path).unwrap_or_default();
        let mut bare = text.to_ascii_lowercase();
        bare.retain(|byte| !byte.is_ascii_whitespace() && *byte != b'"');
        let has = |text: &[u8], words: &[&str]| {
            (words.iter()).any(|it| memmem::find(text, it.as_bytes()).is_some())
        };
        let is_computed = has(&bare, &COMPUTED);
        let mut words = text.split(|it| it.is_ascii_whitespace() || b"\"'\\".contains(it));
        let has_method = path.ends_with("meson.build") && has(&bare, &["size("]);
        Self {
            size: is_computed || has_method || has(&bare, &OF_SIZES),
            age: is_computed
                || has(&bare, &OF_AGES)
                || words.any(|it| OF_AGES_IN_A_SHELL.contains(&it)),
        }
    }
}

fn may_be_a_script(path: &str, is_systems: bool) -> bool {
    let is_named_so = SCRIPTS.iter().any(|end| path.ends_with(end));
    let is_short_file = || fs::metadata(path).is_ok_and(|it| it.is_file() && it.len() < 1 << 20);
    match is_systems {
        // CMake's own modules ask only about the files that they make.
        true => is_named_so && !path.contains("/Modules/"),
        // CMake includes a file of any name.
        false => is_named_so || !is_code(path) && is_short_file(),
    }
}

/// Whether a utility's options have it compare the ages of the project's files.
pub(crate) fn compares_ages(program: &str, options: impl FnOnce() -> Vec<String>) -> bool {
    // A configure step starts thousands of programs, and few are among these.
    let options = LazyCell::new(options);
    let has = |start: &str| options.iter().any(|it| it.starts_with(start));
    let has_letter = |letter: char| {
        let mut short = options
            .iter()
            .filter(|it| it.starts_with('-') && !it.starts_with("--"));
        short.any(|it| it.contains(letter))
    };
    match split(program).1 {
        "cp" | "mv" => has_letter('u') || has("--update"),
        // Automake checks the clock with a file of its own.
        "ls" => (has_letter('t') || has("--sort")) && !has("conftest"),
        "find" => has("-newer"),
        "rsync" | "test" | "[" => true,
        _ => false,
    }
}
