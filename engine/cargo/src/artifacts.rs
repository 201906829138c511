//! Copies what Cargo made into a target's own folder, before another variant can replace it.

use crate::layout::{is_profile, names};
use cargo_metadata::{Artifact, Message};
use graph_process::remove_tree;
use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufReader, Write};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

/// Runs a Cargo that prints JSON messages, and copies the final artifacts that they name. If the
/// target folder `is_disposable`, they are moved.
pub(crate) fn copy_artifacts(
    cargo: &mut Command,
    out: &Path,
    is_disposable: bool,
) -> io::Result<ExitStatus> {
    let mut child = cargo.stdout(Stdio::piped()).spawn()?;
    let messages = BufReader::new(child.stdout.take().expect("piped above"));
    let mut taken = BTreeMap::new();
    for message in Message::parse_stream(messages) {
        match message {
            Ok(Message::CompilerArtifact(artifact)) => {
                for (name, file) in final_files(&artifact) {
                    take(file, out.join(name), &mut taken)?;
                }
            }
            Ok(Message::CompilerMessage(it)) => {
                eprint!("{}", it.message.rendered.unwrap_or_default())
            }
            // What a macro prints need not even be text.
            Ok(Message::TextLine(line)) => writeln!(io::stdout(), "{line}")?,
            _ => {}
        }
    }
    let status = child.wait()?;
    for (place, file) in &taken {
        if !is_disposable || move_out(file, place).is_err() {
            copy(file, place)?;
        }
    }
    Ok(status)
}

/// Cargo gives an artifact a second name, through which the next action could change the output.
fn move_out(file: &Path, place: &Path) -> io::Result<()> {
    let (folder, inode) = (file.parent().unwrap_or(file), file.metadata()?.ino());
    let folders = [folder.to_owned(), folder.join("deps")];
    for entry in folders.iter().flat_map(fs::read_dir).flatten().flatten() {
        if entry.ino() == inode && entry.path() != file {
            fs::remove_file(entry.path())?;
        }
    }
    fs::create_dir_all(place.parent().unwrap_or(place))?;
    match file.metadata()?.nlink() {
        1 => fs::rename(file, place),
        _ => Err(io::ErrorKind::TooManyLinks.into()),
    }
}

fn take(file: PathBuf, place: PathBuf, taken: &mut BTreeMap<PathBuf, PathBuf>) -> io::Result<()> {
    if taken.get(&place).is_some_and(|other| *other != file) {
        let place = place.display();
        return Err(io::Error::other(format!(
            "two artifacts would be `{place}`: build each in a target of its own"
        )));
    }
    taken.insert(place, file);
    Ok(())
}

/// Cargo lifts what was asked for out of its working folders, save for test programs.
fn final_files(artifact: &Artifact) -> Vec<(PathBuf, PathBuf)> {
    let folder = if artifact.target.is_example() {
        "examples"
    } else {
        ""
    };
    let is_final = |file: &Path| {
        let is_test =
            artifact.profile.test && artifact.executable.as_ref().is_some_and(|it| it == file);
        let mut folders = file.ancestors().skip(1).take(2);
        is_test || folders.any(is_profile) && !in_deps(file)
    };
    let files = artifact.filenames.iter().map(|file| file.as_std_path());
    let named = |file: &Path| Some((Path::new(folder).join(file.file_name()?), file.to_owned()));
    files
        .filter(|file| is_final(file))
        .filter_map(named)
        .collect()
}

fn in_deps(file: &Path) -> bool {
    file.parent().is_some_and(|folder| folder.ends_with("deps"))
}

/// `doc`, and the same for each cross target.
fn documentation_folders(target: &Path) -> impl Iterator<Item = PathBuf> {
    let platforms = names(target).map(|name| target.join(name));
    let folders = platforms
        .filter(|it| !it.ends_with("doc"))
        .chain([target.to_owned()]);
    folders.map(|it| it.join("doc")).filter(|it| it.is_dir())
}

pub(crate) fn remove_documentation(target: &Path) -> io::Result<()> {
    documentation_folders(target).try_for_each(|folder| remove_tree(&folder))
}

pub(crate) fn copy_documentation(target: &Path, out: &Path) -> io::Result<()> {
    documentation_folders(target).try_for_each(|folder| copy(&folder, out))
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_dir() {
        let mut entries = names(from).filter(|name| name != ".lock");
        return entries.try_for_each(|name| copy(&from.join(&name), &to.join(&name)));
    }
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    // An earlier step may have made the same name.
    remove_tree(to)?;
    fs::copy(from, to).map(drop)
}
