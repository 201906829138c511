//! Finding the files that a glob matches.

use crate::gateway::{Db, Key};
use crate::layout::join;
use crate::{EntryKind, Glob, PlanError, Planner};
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

/// The folders from this one down in which a wildcard sees nothing.
#[salsa::tracked]
pub(crate) fn empty_folders<'db>(db: &'db dyn Db, top: Key<'db>) -> Vec<String> {
    let (mut empty, mut open) = (Vec::new(), vec![top.text(db).to_owned()]);
    while let Some(folder) = open.pop() {
        // `matching` reports what cannot be read.
        let Ok(entries) = db.folder(&folder) else {
            continue;
        };
        let folders = entries.iter().filter(|it| it.kind == EntryKind::Folder);
        open.extend(folders.map(|entry| join(&folder, &entry.name)));
        empty.extend(entries.is_empty().then_some(folder));
    }
    empty
}

impl Planner {
    /// The files that a glob matches, less those that git ignores.
    pub fn matching(&self, glob: &str) -> Result<Vec<String>, PlanError> {
        let db = self.database();
        matching(&db, Key::new(&db, glob)).clone()
    }
}
