//! Reads a target's sources, and follows the symlinks among them.

use super::ages::Ages;
use crate::folders::real_folders_above;
use graph_action::{ActionError, ErrorContext, Input, Origin};
use graph_cache::store::Content;
use graph_cache::walk::{Found, walk};
use graph_cache::{FileKind, Hashed, Root, Stamp, StampList, Stamps, parallel};
use graph_exec::Host;
use graph_plan::Sources;
use graph_plan::layout::{is_output, join, normalize, split};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::io;

const DATE: &str = "date the files of a private copy";

/// A path as it was when it became an input.
#[derive(Clone, Copy)]
pub(super) struct SourceFile {
    pub stamp: Stamp,
    /// Of the regular file that it is or leads to.
    pub hashed: Option<Hashed>,
}

#[derive(Default)]
pub(super) struct ReadSources {
    /// One for each of the template's files.
    pub declared: Vec<Input>,
    pub implied: Vec<Input>,
    pub files: SourceFiles,
}

/// The stamps that vouch for a target's sources, sorted by path.
#[derive(Default)]
pub(super) struct SourceFiles(Vec<(String, SourceFile)>);

struct Reader<'r> {
    host: &'r Host,
    /// The files whose stamps still hold.
    unchanged: &'r FxHashMap<&'r str, SourceFile>,
    /// In a private copy, a symlink to a file becomes that file, unless it may be a product.
    copies: bool,
}

pub(super) fn read(
    host: &Host,
    sources: &Sources,
    unchanged: &FxHashMap<&str, SourceFile>,
    copies: bool,
) -> Result<ReadSources, ActionError> {
    let (reader, mut read) = (
        Reader {
            host,
            unchanged,
            copies,
        },
        ReadSources::default(),
    );
    let looked = parallel::map(&sources.files, 256, |it| {
        reader.look(&it.path, Origin::Source)
    });
    let (mut linked, mut ways) = (BTreeSet::new(), FxHashMap::default());
    for (source, looked) in sources.files.iter().zip(looked) {
        let (input, seen) = looked?;
        let folder = split(&source.path).0;
        let way = (ways.entry(folder)).or_insert_with(|| reader.way_to(folder, false));
        if way.iter().any(|it| is_output(it)) {
            return Err(ActionError::Failed(format!(
                "`{}` leads to an output, which is not a source: name it through its target, \
                 as in `{{{{//package:name/file}}}}`",
                source.path
            )));
        }
        if seen.stamp.is_symlink() || !way.is_empty() {
            linked.extend(reader.way_to(&source.path, true));
        }
        read.declared.push(Input {
            listed: source.uses.listed,
            ..input
        });
        read.files.0.push((source.path.clone(), seen));
    }
    if copies {
        let mut ages = Ages::new(&host.root);
        reader.keep_links_to_products(sources, &mut ages, &mut read)?;
        let all = read.declared.iter_mut().chain(&mut read.implied);
        ages.assign(all).cannot(DATE)?;
        for index in ages.observations() {
            if sources.find(&index.path).is_none() {
                let (stamp, hashed) = (index.stamp, None);
                (read.files.0).push((index.path.into(), SourceFile { stamp, hashed }));
            }
        }
    }
    for path in linked
        .into_iter()
        .filter(|it| sources.find(it).is_none() && reader.is_brought_along(it))
    {
        let (input, seen) = reader.look(&path, Origin::Source)?;
        read.implied.push(input);
        read.files.0.push((path, seen));
    }
    for path in sources
        .readable
        .iter()
        .filter(|it| sources.find(it).is_none())
    {
        read.implied
            .extend(reader.manifests(path, &mut read.files.0));
    }
    read.files.add_folders(&host.root);
    read.files.0.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(read)
}

impl Reader<'_> {
    fn look(&self, path: &str, origin: Origin) -> Result<(Input, SourceFile), ActionError> {
        let (root, digests) = (&self.host.root, &self.host.digests);
        let hash = || {
            let stamp = root.stamp(path);
            let hashed = match stamp.kind() {
                FileKind::Absent => Err(io::ErrorKind::NotFound.into()),
                // The build may yet change it, so only a dependency can vouch for it.
                FileKind::File if stamp.is_symlink() && self.leads_to_output(path) => Ok(None),
                FileKind::File => digests.of(&root.join(path), stamp).map(Some),
                FileKind::Folder | FileKind::Other => Ok(None),
            };
            hashed.map(|hashed| SourceFile { stamp, hashed })
        };
        let seen = self
            .unchanged
            .get(path)
            .copied()
            // Some are only watched, and were never read.
            .filter(|it| it.hashed.is_some() || it.stamp.kind() != FileKind::File)
            .map_or_else(hash, Ok)
            .cannot(format_args!("read `{path}`"))?;
        let content = match seen.hashed {
            // Copies of checkouts made with the umasks 002 and 022 agree.
            Some(Hashed { digest, size, mode }) if self.copies && !path.starts_with('/') => {
                Content::file(digest, size, mode & !Content::OTHERS_WRITE)
            }
            Some(Hashed { digest, size, mode }) if !seen.stamp.is_symlink() => {
                Content::file(digest, size, mode)
            }
            _ if seen.stamp.is_symlink() => {
                let target = root
                    .join(path)
                    .read_link()
                    .cannot(format_args!("read `{path}`"))?;
                Content::Symlink {
                    target: target.to_string_lossy().into_owned(),
                }
            }
            _ => Content::Folder {
                mode: Content::EXECUTABLE,
            },
        };
        Ok((Input::new(path.to_owned(), content, origin), seen))
    }

    /// A copy of an old product would miss the new one, so a symlink to it stays a symlink.
    fn keep_links_to_products(
        &self,
        sources: &Sources,
        ages: &mut Ages<'_>,
        read: &mut ReadSources,
    ) -> Result<(), ActionError> {
        let ReadSources {
            declared,
            implied,
            files,
        } = read;
        let mut added = BTreeSet::new();
        // The files are those of the declared and the implied, in that order.
        for at in 0.. {
            let Some((path, seen)) = files.0.get(at) else {
                break;
            };
            if !seen.stamp.is_symlink() || seen.hashed.is_none() {
                continue;
            }
            let Some([target, next]) = ages.link_to_product(path).cannot(DATE)? else {
                continue;
            };
            let input = match at.checked_sub(declared.len()) {
                Some(at) => &mut implied[at],
                None => &mut declared[at],
            };
            input.content = Content::Symlink { target };
            if sources.find(&next).is_none() && added.insert(next.clone()) {
                let (input, seen) = self.look(&next, Origin::Source)?;
                implied.push(input);
                files.0.push((next, seen));
            }
        }
        Ok(())
    }

    fn leads_to_output(&self, link: &str) -> bool {
        self.way_to(link, true).iter().any(|it| is_output(it))
    }

    /// Whether a path on the way to a source is one too. A copy has its files at the declared paths.
    fn is_brought_along(&self, path: &str) -> bool {
        !is_output(path) && (!self.copies || path.starts_with('/'))
    }

    /// The symlinks on the way to a path, and `with_end` the file that it is, by their real names.
    /// An output at its end is always among them.
    fn way_to(&self, path: &str, with_end: bool) -> Vec<String> {
        let (location, mut way) = (&self.host.location, Vec::new());
        let start = if path.starts_with('/') {
            path.to_owned()
        } else {
            join(&location.root, path)
        };
        let end = walk(&start, true, &mut |link: &str| way.push(link.to_owned()));
        let inside = location.inside(&end.path);
        let is_also_inside = path.starts_with('/') && inside.is_some();
        if with_end && end.found == Found::Other
            || is_also_inside && !with_end
            || inside.is_some_and(|it| is_output(&it))
        {
            way.push(end.path);
        }
        way.into_iter()
            .map(|real| location.inside(&real).unwrap_or(real))
            .collect()
    }

    /// One of Cargo's own files or folders, which may be absent, with the way to it.
    fn manifests(&self, path: &str, files: &mut Vec<(String, SourceFile)>) -> Vec<Input> {
        let way = self.way_to(path, true);
        let is_source = !way.iter().any(|it| is_output(it));
        let mut paths = BTreeSet::from_iter(is_source.then(|| path.to_owned()));
        paths.extend(way.into_iter().filter(|it| self.is_brought_along(it)));
        let looked = paths
            .into_iter()
            .filter_map(|path| self.look(&path, Origin::Manifest).ok());
        let add = |(input, seen): (Input, SourceFile)| {
            files.extend(seen.hashed.map(|_| (input.path.clone(), seen)));
            input
        };
        looked.map(add).collect()
    }
}

impl SourceFiles {
    fn add_folders(&mut self, root: &Root) {
        let paths = self.0.iter().map(|it| it.0.as_str());
        let mut folders = real_folders_above(root, paths.clone());
        paths.for_each(|it| _ = folders.remove(it));
        let (stamp, hashed) = (Stamp::ANY_FOLDER, None);
        let seen = SourceFile { stamp, hashed };
        let mut folders = Vec::from_iter(folders.into_iter().map(|it| (it.to_owned(), seen)));
        self.0.append(&mut folders);
    }

    pub(super) fn stamps(&self) -> Stamps {
        self.0
            .iter()
            .map(|(path, seen)| (path, seen.stamp))
            .collect()
    }

    pub(super) fn contents(&self) -> Vec<Option<Hashed>> {
        self.0.iter().map(|(_, seen)| seen.hashed).collect()
    }

    /// Takes a file for changed unless it is as the planner saw it, since the template rests on that.
    pub(super) fn hold_against(&mut self, planned: StampList<'_>) {
        for (path, then) in planned.filter(|it| it.1.kind() == FileKind::File) {
            let at = (self.0).binary_search_by(|it| it.0.as_bytes().cmp(path.to_bytes()));
            if let Ok(at) = at
                && !then.agrees(self.0[at].1.stamp)
            {
                self.0[at].1.stamp = Stamp::UNKNOWN;
            }
        }
    }

    fn get(&self, path: &str) -> Option<SourceFile> {
        let at = self.0.binary_search_by(|it| it.0.as_str().cmp(path));
        Some(self.0[at.ok()?].1)
    }

    /// Whether it is a source with no content of its own, such as a symlink to an output.
    pub(super) fn is_only_a_link(&self, path: &str) -> bool {
        self.get(&normalize(path))
            .is_some_and(|it| it.hashed.is_none())
    }

    /// Whether a source has stayed as it was read.
    pub(super) fn is_unchanged(&self, host: &Host, path: &str) -> bool {
        let Some(SourceFile { stamp, hashed }) = self.get(path) else {
            return true;
        };
        let now = host.root.stamp(path);
        match hashed {
            Some(then) if stamp.is_young() => {
                stamp.agrees(now) && Hashed::read(&host.root.join(path)).is_ok_and(|it| it == then)
            }
            // What is in a folder is not a part of it.
            None if stamp.kind() == FileKind::Folder && !stamp.is_symlink() => {
                now.kind() == FileKind::Folder
            }
            _ => stamp.agrees(now),
        }
    }
}
