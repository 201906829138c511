//! Checks each target's receipt against the disk. With nothing to do, this is the whole build.

use crate::receipt::Receipt;
use crate::toolbox::Toolbox;
use graph_cache::{Digest, Ledger, Packed, Stamp, StampList, parallel};
use graph_kdl::Kind;
use graph_plan::{Changes, NodeId, Plan};
use parking_lot::Mutex;
use std::ffi::CStr;
use xxhash_rust::xxh3::xxh3_64;

/// A list of more bytes than this is checked on all cores by itself.
const LONG_LIST: usize = 128 << 10;
/// How many stamps each thread keeps, for the files that many targets share.
const RECENT: usize = 2048;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Standing {
    /// Its sources have to be found.
    #[default]
    Unplanned,
    /// It has the same sources, but one of them or of its tools may have changed.
    Changed,
    /// Only its dependencies can have changed.
    Intact,
}

#[derive(Default)]
pub(crate) struct Finding<'a> {
    pub receipt: Option<Receipt<'a>>,
    pub standing: Standing,
    /// The positions of the receipt's files whose stamps do not hold.
    pub touched: Vec<usize>,
    /// Its outputs were checked, and are on disk and right.
    pub on_disk: bool,
}

/// Outputs are checked only for the `wanted` targets.
pub(crate) fn survey<'a, T: From<Finding<'a>> + Send>(
    plan: &Plan<'a>,
    wanted: &[bool],
    ledger: &'a Ledger,
    toolbox: &Toolbox<'a>,
    changes: &Changes,
) -> Vec<Mutex<T>> {
    let nodes: Vec<NodeId> = plan.ids().collect();
    let surveyor = || Surveyor {
        changes,
        recent: vec![(0, Stamp::ABSENT); RECENT],
        kit: None,
    };
    parallel::map_with(&nodes, 32, surveyor, |surveyor, &node| {
        let head = &plan[node];
        let Some(receipt) = (head.kind != Kind::Group)
            .then(|| Receipt::of(ledger, head.label))
            .flatten()
        else {
            return Mutex::new(Finding::default().into());
        };
        let touched = surveyor.touched(receipt.files);
        let standing = if receipt.definition != head.definition
            || touched.iter().any(|(_, kind_changed)| *kind_changed)
            || !surveyor.touched(receipt.seen).is_empty()
        {
            Standing::Unplanned
        } else if !touched.is_empty() || surveyor.kit(toolbox, receipt.wants) != Some(receipt.kit) {
            Standing::Changed
        } else {
            Standing::Intact
        };
        let finding = Finding {
            on_disk: standing == Standing::Intact && wanted[node] && outputs_hold(receipt.outputs),
            touched: touched.into_iter().map(|(position, _)| position).collect(),
            receipt: Some(receipt),
            standing,
        };
        Mutex::new(finding.into())
    })
}

pub(crate) fn outputs_hold(outputs: StampList<'_>) -> bool {
    if outputs.size_in_bytes() <= LONG_LIST {
        return outputs.holds();
    }
    let outputs: Vec<_> = outputs.collect();
    parallel::map(&outputs, 512, |(path, stamp)| stamp.holds(Stamp::of(*path)))
        .into_iter()
        .all(|holds| holds)
}

struct Surveyor<'s, 'a> {
    changes: &'s Changes,
    /// By the hash of the path. Two paths that shared one would still differ in their inodes.
    recent: Vec<(u64, Stamp)>,
    kit: Option<(Packed<'a>, Option<Digest>)>,
}

impl<'a> Surveyor<'_, 'a> {
    /// The positions whose stamps do not hold, and whether each is now another kind of thing.
    fn touched(&mut self, list: StampList<'a>) -> Vec<(usize, bool)> {
        let changes = self.changes;
        let differs = |(position, (path, then)): (usize, (&'a CStr, Stamp)),
                       stamp: &mut dyn FnMut(&'a CStr) -> Stamp| {
            if matches!(changes, Changes::Only(_))
                && !then.is_young()
                && !changes.may_include(&path.to_string_lossy())
            {
                return None;
            }
            let now = stamp(path);
            (!then.holds(now)).then(|| (position, then.kind() != now.kind()))
        };
        if list.size_in_bytes() <= LONG_LIST {
            return list
                .enumerate()
                .filter_map(|entry| differs(entry, &mut |path| self.stamp(path)))
                .collect();
        }
        let entries: Vec<_> = list.enumerate().collect();
        parallel::map(&entries, 512, |entry| differs(*entry, &mut Stamp::of))
            .into_iter()
            .flatten()
            .collect()
    }

    fn stamp(&mut self, path: &'a CStr) -> Stamp {
        let hash = xxh3_64(path.to_bytes());
        let slot = &mut self.recent[hash as usize % RECENT];
        if slot.0 != hash {
            *slot = (hash, Stamp::of(path));
        }
        slot.1
    }

    fn kit(&mut self, toolbox: &Toolbox<'a>, wants: Packed<'a>) -> Option<Digest> {
        match self.kit {
            Some((last, digest)) if last == wants => digest,
            _ => {
                self.kit
                    .insert((wants, toolbox.kit(wants).ok().map(|kit| kit.digest)))
                    .1
            }
        }
    }
}
