//! `graph init`.

mod c;

use crate::failure::Failure;
use crate::render;
use graph_plan::layout::ROOT_FILE;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

const OTHER_BUILDS: [&str; 4] = ["GNUmakefile", "Makefile", "makefile", "CMakeLists.txt"];

pub(crate) fn main() -> Result<ExitCode, Failure> {
    let (what, text) = if Path::new("Cargo.toml").is_file() {
        ("a Cargo project", include_str!("cargo.kdl").to_owned())
    } else if let Some(text) = c::start()? {
        ("a C project", text)
    } else {
        ("a new project", include_str!("blank.kdl").to_owned())
    };
    let mut file = File::create_new(ROOT_FILE).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Failure::usage(
            format!("`{ROOT_FILE}` already exists"),
            "`graph list` shows its targets; to start again, remove it first",
        ),
        _ => Failure::Surroundings(format!("cannot create `{ROOT_FILE}`: {error}")),
    })?;
    file.write_all(text.as_bytes())?;
    render::remark(&format!(
        "wrote `{ROOT_FILE}` for {what}: `graph list` shows its targets, and `graph` builds"
    ));
    if let Some(unread) = OTHER_BUILDS.iter().find(|file| Path::new(file).is_file()) {
        render::remark(&format!(
            "note: `{unread}` was not read, so its compilers, flags and rules are missing: add them, \
             or run it from a target with `writable-inputs`, as the manual's from-make.md shows"
        ));
    }
    Ok(ExitCode::SUCCESS)
}
