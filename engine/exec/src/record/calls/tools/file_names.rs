//! Finds code that cuts a folder off `__FILE__` by its length, and so needs the whole path.

use memchr::memmem;

const FOLDER_WORDS: [&str; 6] = ["PATH", "DIR", "ROOT", "PREFIX", "SOURCE", "SRC"];
const LENGTH_WORDS: [&str; 2] = ["SIZE", "LEN"];

/// As `__FILE__ + n` and `&__FILE__[n]` do.
pub(crate) fn indexes_file_name(code: &[u8]) -> bool {
    const NAME: &str = "__FILE__";
    memmem::find_iter(code, NAME).any(|at| {
        let mut rest = code[at + NAME.len()..].iter();
        let next = rest.find(|it| !it.is_ascii_whitespace() && !b")\\".contains(it));
        matches!(next, Some(b'+' | b'['))
    })
}

/// As `-DSOURCE_PATH_SIZE=20` does, for a function that is given the name.
pub(super) fn defines_a_folders_length(option: &str) -> bool {
    option.split_once('=').is_some_and(|(name, value)| {
        let has = |words: &[&str]| words.iter().any(|it| name.contains(it));
        has(&FOLDER_WORDS) && has(&LENGTH_WORDS) && value.parse::<u32>().is_ok()
    })
}
