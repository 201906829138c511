//! Finding the files that a glob matches.

use crate::gateway::{Db, Key};
use crate::layout::join;
use crate::{EntryKind, Glob, PlanError};
use graph_kdl::{Diagnostic, Span};

/// The files and symlinks that a valid glob matches, or that lie beneath a literal folder.
/// As in git, a wildcard does not go through a symlink.
#[salsa::tracked]
pub(crate) fn matching<'db>(db: &'db dyn Db, pattern: Key<'db>) -> Result<Vec<String>, PlanError> {
    let pattern = pattern.text(db);
    let glob = Glob::new(pattern, &Span::default())?;
    let mut found = Vec::new();
    let mut folders = vec![(glob.base().to_owned(), 0)];
    while let Some((folder, depth)) = folders.pop() {
        let entries = db.folder(&folder)?;
        // The entries are sorted, and an `each` may have a glob such as `{{stem}}.*` for every one.
        let prefix = if depth == 0 { glob.prefix() } else { "" };
        let first = entries.partition_point(|entry| *entry.name < *prefix);
        for entry in entries[first..]
            .iter()
            .take_while(|it| it.name.starts_with(prefix))
        {
            let path = join(&folder, &entry.name);
            match entry.kind {
                EntryKind::Folder if glob.may_enter(&entry.name, depth) => {
                    folders.push((path, depth + 1))
                }
                EntryKind::File | EntryKind::Symlink if glob.matches(&path) => found.push(path),
                EntryKind::Unnameable if glob.matches(&path) => {
                    let message = format!("`{pattern}` matches `{path}`, whose name is not UTF-8");
                    return Err(Diagnostic::new(message, &Span::default())
                        .help("rename it, or have git ignore it")
                        .into());
                }
                _ => {}
            }
        }
    }
    found.sort_unstable();
    Ok(found)
}

/// What a literal folder stands for, beyond the files that a wildcard sees in it.
#[derive(Default, PartialEq)]
pub(crate) struct Unmatched {
    pub ignored_files: Vec<String>,
    pub empty_folders: Vec<String>,
}

#[salsa::tracked]
pub(crate) fn unmatched<'db>(db: &'db dyn Db, top: Key<'db>) -> Result<Unmatched, PlanError> {
    let (mut found, mut open) = (Unmatched::default(), vec![(top.text(db).to_owned(), false)]);
    while let Some((folder, is_ignored)) = open.pop() {
        let entries = db.whole_folder(&folder)?;
        let matched = if is_ignored {
            [].into()
        } else {
            db.folder(&folder)?
        };
        for entry in entries.iter() {
            let (path, is_ignored) = (
                join(&folder, &entry.name),
                matched.binary_search(entry).is_err(),
            );
            match entry.kind {
                EntryKind::Folder => open.push((path, is_ignored)),
                EntryKind::File | EntryKind::Symlink if is_ignored => {
                    found.ignored_files.push(path)
                }
                _ => {}
            }
        }
        found
            .empty_folders
            .extend(entries.is_empty().then_some(folder));
    }
    Ok(found)
}
