//! An action's inputs, under the server's names for them.

use super::execute::Run;
use super::private_copy;
use crate::machine::OWN_PROGRAM;
use crate::once::Once;
use crate::remote::Uplink;
use crate::target::{Input, Origin, made_by, materialize};
use graph_cache::store::Content;
use graph_cache::{Digest, FileKind, hash_file};
use graph_plan::NodeId;
use graph_remote::{Input as Shipped, Sha, Source, Unavailable};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

type Parcel = (Sha, Source);

/// What has been hashed for the server in this build.
#[derive(Default)]
pub(crate) struct Parcels {
    program: OnceLock<Option<Parcel>>,
    /// By the digest that the input has in keys.
    inputs: Once<Digest, Option<Shipped>>,
    /// By a target's result: those of its contents that came from the server.
    outputs: Once<Digest, Arc<FxHashMap<Digest, Parcel>>>,
}

fn on_disk(path: PathBuf) -> Option<Parcel> {
    let sha = Sha::of_reader(File::open(&path).ok()?).ok()?;
    Some((sha, Source::new(move || Ok(Box::new(File::open(&path)?)))))
}

impl Parcels {
    pub(crate) fn own_program(&self) -> Result<Parcel, Unavailable> {
        let program = self.program.get_or_init(|| on_disk(OWN_PROGRAM.clone()));
        program.clone().ok_or(Unavailable::Missing)
    }
}

impl Run<'_, '_> {
    /// By their paths from the root. `None` if one is no longer what the key says.
    pub(super) fn parcels(&self, uplink: &Uplink) -> Option<BTreeMap<String, Shipped>> {
        let mut parcels = BTreeMap::new();
        for input in self.inputs() {
            let shipped = uplink
                .parcels
                .inputs
                .get(input.digest, || match input.origin {
                    Origin::Source(at) => self.source_parcel(input, at),
                    Origin::Output(dep) => self.output_parcel(uplink, input, dep),
                });
            parcels.insert(input.path.clone(), shipped?);
        }
        for (from, to) in private_copy::placed(self).ok()? {
            parcels.insert(to, parcels.get(&from)?.clone());
        }
        Some(parcels)
    }

    fn source_parcel(&self, input: &Input, at: usize) -> Option<Shipped> {
        let (path, seen) = (Path::new(&input.path), self.opened.files[at]);
        let shipped = match seen.stamp.kind() {
            // What a symlink leads to is in the key, but may have no place among the inputs.
            FileKind::File => {
                let executable = path.metadata().ok()?.permissions().mode() & 0o100 != 0;
                let (sha, source) = on_disk(path.to_owned())?;
                Shipped::File {
                    sha,
                    executable,
                    source,
                }
            }
            _ if seen.stamp.is_symlink() => Shipped::Symlink {
                target: fs::read_link(path).ok()?.to_str()?.to_owned(),
            },
            _ => Shipped::Folder,
        };
        seen.still_holds(&input.path).then_some(shipped)
    }

    fn output_parcel(&self, uplink: &Uplink, input: &Input, dep: NodeId) -> Option<Shipped> {
        let made = made_by(self.round, dep).ok()?;
        let at = made
            .binary_search_by(|made| made.path.cmp(&input.path))
            .ok()?;
        let (digest, executable) = match made[at].content.clone() {
            Content::Folder => return Some(Shipped::Folder),
            Content::Symlink { target } => return Some(Shipped::Symlink { target }),
            Content::File {
                digest, executable, ..
            } => (digest, executable),
        };
        let (sha, source) = self
            .known_to_server(uplink, dep)
            .get(&digest)
            .cloned()
            .or_else(|| {
                materialize(self.round, dep).ok()?;
                let parcel = on_disk(input.path.clone().into())?;
                let now = hash_file(&File::open(&input.path).ok()?).ok()?;
                (now == digest).then_some(parcel)
            })?;
        Some(Shipped::File {
            sha,
            executable,
            source,
        })
    }

    fn known_to_server(&self, uplink: &Uplink, dep: NodeId) -> Arc<FxHashMap<Digest, Parcel>> {
        let result = self.round.node(dep).result;
        uplink.parcels.outputs.get(result, || {
            let records = self.round.records(dep, &self.round.node(dep));
            let records = records.into_iter().flatten();
            let mut known = FxHashMap::default();
            for entry in records.filter_map(|record| self.round.store.get(&record.key)) {
                let entry = Arc::new(entry);
                known.extend(entry.files().filter_map(|(_, blob)| {
                    let sha = Sha::in_entry(&entry, blob)?;
                    Some((blob.digest, (sha, uplink.remote().source(&entry, blob))))
                }));
            }
            Arc::new(known)
        })
    }
}
