//! `graph fmt`.

use crate::failure::{ACTION_FAILED, Failure, REQUEST_IS_WRONG};
use crate::{render, root};
use graph_kdl::{Diagnostic, LOCAL_FILE};
use graph_plan::layout::{beneath, package_file};
use graph_plan::{Disk, Purpose, Selection, Tree, declared_packages};
use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;
use std::process::ExitCode;

const BOM: &str = "\u{feff}";
const STANDARD_INPUT: &str = "<stdin>";
/// Past the limit of a target file, so that endless input is refused for its size.
const MOST_READ: u64 = 65 << 20;

#[derive(clap::Args)]
pub(crate) struct FmtArgs {
    /// Files to lay out, or - for standard input [default: every target file]
    #[arg(value_name = "FILE")]
    files: Vec<String>,
    /// Change nothing, print the files that would change, and exit with 1 if there are any
    #[arg(long)]
    check: bool,
}

pub(crate) fn main(args: &FmtArgs) -> Result<ExitCode, Failure> {
    let files = match &args.files[..] {
        [dash] if dash == "-" => return filter(args.check),
        [] => {
            root::enter()?;
            target_files(&Disk::new(root::current()?))?
        }
        given => given.to_vec(),
    };
    let disk = Disk::new(root::current()?);
    let (mut changed, mut mistakes) = (String::new(), Vec::new());
    for file in &files {
        let cannot = |error| Failure::Infrastructure(format!("cannot format `{file}`: {error}"));
        let Some(bytes) = disk.read(file).map_err(cannot)? else {
            let message = format!("there is no file `{file}`");
            mistakes.push(Diagnostic::new(message, &Default::default()));
            continue;
        };
        match laid_out(file, &bytes) {
            Ok(text) if text.as_bytes() == bytes => {}
            Ok(text) => {
                if !args.check {
                    replace(file, &text).map_err(cannot)?;
                }
                changed += &format!("{file}\n");
            }
            Err(more) => mistakes.extend(more),
        }
    }
    // A closed pipe must not turn the verdict into a success.
    _ = io::stdout().write_all(changed.as_bytes());
    if !mistakes.is_empty() {
        return Err(Failure::Invalid(mistakes));
    }
    if args.check && !changed.is_empty() {
        render::remark("run `graph fmt` to lay these files out");
        return Ok(ACTION_FAILED.into());
    }
    Ok(ExitCode::SUCCESS)
}

/// The packages' files, `graph.local.kdl`, and the files in the workspace that they include.
fn target_files(disk: &Disk) -> Result<Vec<String>, Failure> {
    let planner = root::planner_for(&[])?.0;
    let everything = Selection {
        purpose: Purpose::Inspect,
        ..Selection::default()
    };
    // A file with a mistake can still be laid out, though not all that it includes is found.
    _ = (planner.open(&graph_build::open_database(&root::current()?)))
        .map(|it| it.plan(&everything).is_ok());
    let others = planner
        .included_files()
        .into_iter()
        .chain([LOCAL_FILE.into()]);
    let others = others.filter(|it| beneath("", it).is_some() && Path::new(it).is_file());
    let packages = declared_packages(disk, "")?;
    let files = packages.iter().map(|it| package_file(it)).chain(others);
    Ok(BTreeSet::from_iter(files).into_iter().collect())
}

fn filter(check: bool) -> Result<ExitCode, Failure> {
    let mut bytes = Vec::new();
    io::stdin().take(MOST_READ).read_to_end(&mut bytes)?;
    match laid_out(STANDARD_INPUT, &bytes) {
        Ok(text) if check && text.as_bytes() != bytes => return Ok(ACTION_FAILED.into()),
        Ok(_) if check => {}
        Ok(text) => io::stdout().write_all(text.as_bytes())?,
        Err(mistakes) => {
            render::diagnostics_in(STANDARD_INPUT, &bytes, &mistakes);
            return Ok(REQUEST_IS_WRONG.into());
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// With the file's own byte order mark and line ending, which are its editor's or git's choice.
fn laid_out(file: &str, bytes: &[u8]) -> Result<String, Vec<Diagnostic>> {
    let mut text = graph_kdl::format(file, bytes)?.replace("\r\n", "\n");
    let first_line = bytes.split_inclusive(|&byte| byte == b'\n').next();
    if first_line.is_some_and(|line| line.ends_with(b"\r\n")) {
        text = text.replace('\n', "\r\n");
    }
    if bytes.starts_with(BOM.as_bytes()) {
        text.insert_str(0, BOM);
    }
    Ok(text)
}

/// All at once, through any symlink, and with the same permissions.
fn replace(file: &str, text: &str) -> io::Result<()> {
    let path = fs::canonicalize(file)?;
    let old = fs::File::options().append(true).open(&path)?.metadata()?;
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    draft.write_all(text.as_bytes())?;
    // Only root may give a file away, and only root's files would lock their user out.
    _ = fchown(draft.as_file(), Some(old.uid()), Some(old.gid()));
    draft.as_file().set_permissions(old.permissions())?;
    draft.as_file().sync_data()?;
    draft.persist(path)?;
    Ok(())
}
