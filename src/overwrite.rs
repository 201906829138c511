//! An option that names a file to write must not cost the user another one.

use crate::failure::Failure;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// How much of a file tells what it is.
const START: u64 = 512;

/// Fails if `path` is a file with something in it, unless `is_own` knows how that starts.
pub(crate) fn check(option: &str, path: &Path, is_own: fn(&str) -> bool) -> Result<(), Failure> {
    let (mut start, name) = (Vec::new(), path.display());
    if path.is_file() {
        let read = File::open(path).and_then(|it| it.take(START).read_to_end(&mut start));
        read.map_err(|error| Failure::Infrastructure(format!("cannot read `{name}`: {error}")))?;
    }
    match start.is_empty() || is_own(&String::from_utf8_lossy(&start)) {
        true => Ok(()),
        false => Err(Failure::usage(
            format!("`{option}` would overwrite `{name}`, which it did not write"),
            "name a new file for it to write, or remove this one",
        )),
    }
}
