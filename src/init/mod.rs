//! `graph init`.

mod c;
mod wrapped;

use crate::failure::Failure;
use crate::render;
use graph_plan::layout::ROOT_FILE;
use std::fs::Permissions;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;

pub(crate) fn main() -> Result<ExitCode, Failure> {
    let mut missing = None;
    let (what, text) = if Path::new("Cargo.toml").is_file() {
        ("a Cargo project".into(), include_str!("cargo.kdl").into())
    } else if let Some(wrapper) = wrapped::find()? {
        missing = wrapper.missing_tool();
        let what = format!("a project that {} builds", wrapper.name);
        (what, wrapper.target_file())
    } else if let Some(text) = c::start()? {
        ("a C project".into(), text)
    } else {
        ("a new project".into(), include_str!("blank.kdl").into())
    };
    create(&text).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Failure::usage(
            format!("`{ROOT_FILE}` already exists"),
            "`graph list` shows its targets; to start again, remove it first",
        ),
        _ => Failure::Infrastructure(format!("cannot create `{ROOT_FILE}`: {error}")),
    })?;
    render::remark(&format!(
        "wrote `{ROOT_FILE}` for {what}: `graph list` shows its targets, and `graph` builds"
    ));
    missing.inspect(|tool| render::remark(&format!("note: install `{tool}` first")));
    Ok(ExitCode::SUCCESS)
}

/// Whole or not at all, so that a full disk leaves nothing in the way of the next try.
fn create(text: &str) -> io::Result<()> {
    let mut draft = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(".")?;
    draft.as_file_mut().write_all(text.as_bytes())?;
    draft.as_file().sync_data()?;
    draft.persist_noclobber(ROOT_FILE)?;
    Ok(())
}
