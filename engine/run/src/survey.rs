//! Checks each target's receipt against the disk. With nothing to do, this is the whole build.

use crate::receipt::Receipt;
use crate::toolbox::Toolbox;
use graph_cache::{Digest, Ledger, Packed, Stamp, StampList, parallel};
use graph_plan::Changes;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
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
    pub touched: Box<[usize]>,
    /// Its outputs were checked, and are on disk and right.
    pub on_disk: bool,
}

/// A target to survey.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Subject<'a> {
    /// `None` for a group, which has no receipt.
    #[serde(borrow)]
    pub label: Option<&'a str>,
    /// Its outputs must be on disk.
    pub wanted: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Survey<'s, 'a> {
    pub ledger: &'a Ledger,
    pub toolbox: &'s Toolbox<'a>,
    pub changes: &'s Changes,
}

impl<'a> Survey<'_, 'a> {
    /// It needs no plan, so it is left to the caller to compare the targets' definitions.
    pub(crate) fn of<T: From<Finding<'a>> + Send>(self, subjects: &[Subject<'_>]) -> Vec<Mutex<T>> {
        let surveyor = || Surveyor {
            survey: self,
            recent: vec![(0, Stamp::ABSENT); RECENT],
            kits: FxHashMap::default(),
        };
        parallel::map_with(subjects, 32, surveyor, |surveyor, subject| {
            Mutex::new(surveyor.find(subject).unwrap_or_default().into())
        })
    }

    /// It looks only at the paths that it was told of, and at no outputs.
    pub(crate) fn is_hurried(self) -> bool {
        matches!(self.changes, Changes::Only(_))
    }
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
    survey: Survey<'s, 'a>,
    /// By the hash of the path. Two paths that shared one would still differ in their inodes.
    recent: Vec<(u64, Stamp)>,
    /// Spares the toolbox's lock.
    kits: FxHashMap<Packed<'a>, Option<Digest>>,
}

impl<'a> Surveyor<'_, 'a> {
    fn find(&mut self, subject: &Subject<'_>) -> Option<Finding<'a>> {
        let receipt = Receipt::of(self.survey.ledger, subject.label?)?;
        let touched = self.touched(receipt.files);
        let standing = if touched.iter().any(|(_, kind_changed)| *kind_changed)
            || !self.touched(receipt.seen).is_empty()
        {
            Standing::Unplanned
        } else if !touched.is_empty() || self.kit(receipt.wants).as_ref() != Some(receipt.kit) {
            Standing::Changed
        } else {
            Standing::Intact
        };
        let checks_outputs = subject.wanted && !self.survey.is_hurried();
        Some(Finding {
            on_disk: standing == Standing::Intact
                && checks_outputs
                && outputs_hold(receipt.outputs),
            touched: touched.into_iter().map(|(position, _)| position).collect(),
            receipt: Some(receipt),
            standing,
        })
    }

    /// The positions whose stamps do not hold, and whether each is now another kind of thing.
    fn touched(&mut self, list: StampList<'a>) -> Vec<(usize, bool)> {
        let survey = self.survey;
        let differs = |(position, (path, then)): (usize, (&'a CStr, Stamp)),
                       stamp: &mut dyn FnMut(&'a CStr) -> Stamp| {
            if survey.is_hurried()
                && !then.is_young()
                && !survey.changes.may_include(&path.to_string_lossy())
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

    fn kit(&mut self, wants: Packed<'a>) -> Option<Digest> {
        let digest = || self.survey.toolbox.kit(wants).ok().map(|kit| kit.digest);
        *self.kits.entry(wants).or_insert_with(digest)
    }
}
