//! What the ledger keeps of each target: how it was last made, and the stamps that vouch for that.

use crate::address::Address;
use crate::error::Halt;
use graph_cache::store::Content;
use graph_cache::{Annex, Digest, Ledger, Name, Packed, Stamp, StampList};
use graph_plan::Ingredients;
use graph_plan::layout::split;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::time::{Duration, SystemTime};

/// A build with nothing to do reads this much, and unpacks nothing.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Receipt<'a> {
    pub definition: &'a Digest,
    /// Its [`Wants`](crate::wants::Wants), and the digest of the kit that met them.
    pub wants: Packed<'a>,
    pub kit: &'a Digest,
    /// The digest of its dependencies' `result`s.
    pub deps: &'a Digest,
    /// The digest of its label and outputs.
    pub result: &'a Digest,
    /// Every record is reusable.
    pub reusable: bool,
    /// A symlink among its outputs leads into another target's.
    pub links_out: bool,
    pub actions: u32,
    /// The time that its slowest action took, and that all took.
    pub longest: Duration,
    pub total: Duration,
    /// What the list of its sources rests on.
    #[serde(borrow)]
    pub seen: StampList<'a>,
    /// Its sources, and then the other files that its depfiles list.
    pub files: StampList<'a>,
    /// Its outputs and their folders.
    pub outputs: StampList<'a>,
    /// Its [`Details`].
    pub details: Annex<'a>,
}

/// What only a build that opens the target, or reads its outputs, needs of a receipt.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Details<'a> {
    /// Its [`Sources`](graph_plan::Sources).
    #[serde(borrow)]
    pub sources: Packed<'a>,
    /// A [`Basis`].
    pub basis: Packed<'a>,
    /// A [`Record`] for each action.
    pub records: Packed<'a>,
}

impl<'a> Receipt<'a> {
    fn name(label: &str) -> Name<'_> {
        ("receipt", label)
    }

    pub(crate) fn of(ledger: &'a Ledger, label: &str) -> Option<Self> {
        ledger.get(Self::name(label))
    }

    /// Saves what `with` makes of these details, and lends it back.
    pub(crate) fn save<'r>(
        ledger: &'a Ledger,
        label: &str,
        details: &Details<'_>,
        with: impl FnOnce(Annex<'a>) -> Receipt<'r>,
    ) -> Self {
        let details = ledger.put_annex(Self::name(label), details);
        Self {
            details,
            ..ledger.put(Self::name(label), &with(details))
        }
    }

    /// If they are damaged, so is the ledger, and the next round does without it.
    pub(crate) fn details(&self, ledger: &'a Ledger, label: &str) -> Result<Details<'a>, Halt> {
        let details = ledger.annex(Self::name(label), self.details);
        details.ok_or(Halt::Postponed)
    }

    pub(crate) fn records(&self, ledger: &'a Ledger, label: &str) -> Result<Vec<Record>, Halt> {
        Ok(self.details(ledger, label)?.records.unpack())
    }
}

/// What a target's keys were made of.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Basis<'a> {
    /// One for each of the receipt's `files`.
    pub digests: Vec<Digest>,
    /// All but those files.
    #[serde(borrow)]
    pub ingredients: Ingredients<'a>,
}

/// How an action ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Passed,
    /// It passed on a retry.
    Flaky,
    Failed,
    Cancelled,
    /// It was not tried.
    #[default]
    Skipped,
}

impl Verdict {
    pub fn is_pass(self) -> bool {
        matches!(self, Self::Passed | Self::Flaky)
    }
}

/// One action's result.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub file: Option<String>,
    /// Its `{{out}}`.
    pub out: String,
    pub key: Digest,
    pub verdict: Verdict,
    /// The same key may be given this result again.
    pub reusable: bool,
    pub duration: Duration,
    pub outputs: Vec<Made>,
    /// What its depfile listed.
    pub reads: Option<crate::action::Reads>,
    pub log: LogPlace,
    /// Why it ran. Empty if its result came from the cache.
    pub reasons: Vec<String>,
    /// When the round began in which it ran.
    pub round: Option<SystemTime>,
    /// Why it failed.
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum LogPlace {
    #[default]
    Nowhere,
    Store,
    /// With the checkout's state, since the result was not stored.
    Checkout,
}

/// An output.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Made {
    /// Relative to the root.
    pub path: String,
    pub content: Content,
    /// Absent if it has not been put on disk.
    pub stamp: Stamp,
}

impl Made {
    /// The path that it names, if it is a symlink.
    pub(crate) fn leads_to(&self, address: &Address<'_>) -> Option<String> {
        let Content::Symlink { target } = &self.content else {
            return None;
        };
        Some(address.relative(&Path::new(split(&self.path).0).join(target)))
    }
}
