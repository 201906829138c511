//! `writable-inputs`: a private copy of an action's inputs, for it to run in.

use crate::access::FileInfo;
use crate::known_files::KnownFiles;
use graph_action::layout::{ancestors, join, split};
use graph_action::{ActionError, ActionSpec, Input, Inputs, Location};
use graph_cache::Digest;
use graph_cache::store::{Content, copy_file, make_folders};
use graph_cache::walk::Found;
use graph_process::{clear_way, remove_output};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{fs, io, iter};

/// Holds the copies.
const COPIES: &str = "graph-out/.graph/work";
/// Names the folders that set a copy deep enough for its inputs that start with `..`.
const BELOW: &str = ".graph-below";
/// What git tracks has this time, so that a make inside sees the same on every machine: 2020-01-01.
const AGE: Duration = Duration::from_secs(1_577_836_800);

/// Removed when dropped.
pub(crate) struct PrivateCopy {
    pub top: String,
    /// What stands for the root.
    pub work: String,
}

impl Drop for PrivateCopy {
    fn drop(&mut self) {
        _ = remove_output(self.top.as_ref());
    }
}

impl PrivateCopy {
    /// `also` are further files to copy, if they are there.
    pub(crate) fn make(
        location: &Location,
        spec: &ActionSpec,
        also: &[String],
        known: &mut KnownFiles,
    ) -> io::Result<Self> {
        let top = location.absolute(&join(COPIES, &spec.outputs.id()));
        let depth = spec.levels_copied();
        let work = iter::repeat_n(BELOW, depth).fold(top.clone(), |path, name| join(&path, name));
        remove_output(top.as_ref())?;
        let copy = Self { top, work };
        let copies = location.absolute(COPIES);
        fs::create_dir_all(&copies)?;
        make_folders(copies.as_ref(), &copy.work[copies.len() + 1..])?;
        copy.fill(location, spec, known)?;
        for path in also.iter().filter(|it| spec.inputs.get(it).is_none()) {
            _ = fs::copy(location.absolute(path), Path::new(&copy.work).join(path));
        }
        Ok(copy)
    }

    /// Fails if a folder has taken the place of the symlink to the outputs, since it goes with the copy.
    pub(crate) fn check_out(&self, spec: &ActionSpec) -> Result<(), ActionError> {
        let out = &spec.outputs.folder;
        match Found::on_disk(&join(&self.work, out)) {
            Found::Folder => Err(ActionError::Failed(format!(
                "it replaced `{out}`: write in that folder, and leave it in place"
            ))),
            _ => Ok(()),
        }
    }

    fn fill(
        &self,
        location: &Location,
        spec: &ActionSpec,
        known: &mut KnownFiles,
    ) -> io::Result<()> {
        let work = Path::new(&self.work);
        // A copied symlink may lead anywhere, so nothing is put behind one.
        let make_folder = |folder: &str| {
            make_folders(work, folder)
                .or_else(|_| clear_way(work, folder).and_then(|()| make_folders(work, folder)))
        };
        let [copied, linked] = copied_and_linked(&spec.inputs);
        for neighbours in copied.chunk_by(|a, b| split(&a.path).0 == split(&b.path).0) {
            make_folder(split(&neighbours[0].path).0)?;
            for input in neighbours {
                place(
                    input,
                    &location.absolute(input.real_path()),
                    &work.join(&input.path),
                    known,
                )?;
            }
        }
        for (folder, age) in old_folders(&copied) {
            fs::File::open(work.join(folder))?.set_modified(time_of(age))?;
        }
        for path in linked
            .iter()
            .map(|it| &it.path)
            .chain([&spec.outputs.folder])
        {
            let link = work.join(path);
            make_folder(split(path).0)?;
            if link.symlink_metadata().is_err() {
                symlink(location.absolute(path), link)?;
            }
        }
        for input in copied.iter().rev() {
            if let Content::Folder { mode } = input.content {
                fs::set_permissions(work.join(&input.path), fs::Permissions::from_mode(mode))?;
            }
        }
        Ok(())
    }
}

fn copied_and_linked(inputs: &Inputs) -> [Vec<&Input>; 2] {
    // What has an absolute path is read where it is.
    let inputs = Vec::from_iter(inputs.iter().filter(|it| !it.path.starts_with('/')));
    // A placed file is copied only to its place, since it is often a large image.
    let placed: FxHashSet<&str> = inputs
        .iter()
        .filter_map(|it| it.placed_from.as_deref())
        .collect();
    let is_file = |input: &Input| matches!(input.content, Content::File { .. });
    let (linked, mut copied): (Vec<_>, Vec<_>) = inputs
        .into_iter()
        .partition(|it| is_file(it) && placed.contains(&*it.path));
    // An action's own inputs come first, and win.
    copied.sort_by_key(|it| &it.path);
    copied.dedup_by_key(|it| &it.path);
    // ninja goes by the times written in it, which would hide the ages of old products.
    copied.retain(|it| split(&it.path).1 != ".ninja_log");
    [copied, linked]
}

/// The state of [`Access::InputAges`](crate::Access::InputAges).
pub fn ages_state(inputs: &Inputs) -> Digest {
    let [copied, _] = copied_and_linked(inputs);
    let aged = copied.iter().filter(|it| it.age > 0);
    let files = Vec::from_iter(aged.map(|it| (&it.path, it.age)));
    Digest::of_value(&(files, old_folders(&copied)))
}

fn time_of(age: u32) -> SystemTime {
    SystemTime::UNIX_EPOCH + AGE - Duration::from_secs(age.into())
}

/// A folder with no tracked file may be an old product too. It is as old as the newest file in it.
fn old_folders<'i>(inputs: &[&'i Input]) -> BTreeMap<&'i str, u32> {
    let oldest = inputs.iter().map(|it| it.age).max().unwrap_or(0) + 1;
    let mut ages = FxHashMap::default();
    for input in inputs {
        let is_folder = matches!(input.content, Content::Folder { .. });
        let age = if is_folder { oldest } else { input.age };
        for folder in ancestors(&input.path).chain(is_folder.then_some(&*input.path)) {
            let known = ages.entry(folder).or_insert(age);
            *known = age.min(*known);
        }
    }
    ages.into_iter().filter(|it| it.1 > 0).collect()
}

fn place(input: &Input, from: &str, to: &Path, known: &mut KnownFiles) -> io::Result<()> {
    match &input.content {
        Content::Folder { .. } => fs::create_dir_all(to),
        Content::Symlink { target } => symlink(target, to),
        Content::File { mode, .. } => {
            let (file, digest) = copy_file(from.as_ref(), to, *mode)?;
            file.set_modified(time_of(input.age))?;
            known.add(
                FileInfo::from_stat(&rustix::fs::fstat(&file)?).identity,
                digest,
                None,
            );
            Ok(())
        }
    }
}
