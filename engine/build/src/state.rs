//! What the build database keeps of each target: how it was last made, and the stamps that vouch
//! for that.

use graph_action::ActionError;
use graph_cache::store::Output;
use graph_cache::{BuildDatabase, Digest, Name, Packed, RecordBody, Stamp, StampList};
use graph_exec::{Access, CallReport};
use serde::{Deserialize, Serialize};
use std::time::{Duration, SystemTime};

/// A build with nothing to do reads this much, and unpacks nothing.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct TargetState<'a> {
    pub definition: &'a Digest,
    /// Its [`ToolRequest`](crate::tools::ToolRequest), and the digest of what met that.
    pub request: Packed<'a>,
    pub tools: &'a Digest,
    /// The digest of its dependencies' `result`s.
    pub deps: &'a Digest,
    /// The digest of its label and outputs.
    pub result: &'a Digest,
    /// Names the stamps of all that its actions used outside their inputs. Many targets share them.
    pub host: &'a Digest,
    /// Its records stand for the whole target, as long as the stamps hold.
    pub reusable: bool,
    /// A symlink among its outputs leads into another target's.
    pub links_out: bool,
    /// Its results may hold a secret, and stay in this checkout.
    pub is_private: bool,
    /// The names of its secrets and of its dependencies', with spaces between them.
    pub secrets: &'a str,
    pub actions: u32,
    /// The time that its slowest action took, and that all took.
    pub longest: Duration,
    pub total: Duration,
    /// What its template rests on.
    #[serde(borrow)]
    pub seen: StampList<'a>,
    /// Its sources, and where the symlinks among them lead.
    pub files: StampList<'a>,
    /// Its outputs and their folders.
    pub outputs: StampList<'a>,
    /// Its [`Details`].
    pub details: RecordBody<'a>,
}

/// What only a build that resolves the target, or reads its outputs, needs of its state.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Details<'a> {
    /// Its [`Template`](graph_plan::Template).
    #[serde(borrow)]
    pub template: Packed<'a>,
    /// For each of `files`, its [`Hashed`](graph_cache::Hashed) if it is a regular file.
    pub contents: Packed<'a>,
    /// The [`KeyInputs`](graph_plan::KeyInputs) that all its actions share.
    pub key_inputs: Packed<'a>,
    /// A [`Record`] for each action.
    pub records: Packed<'a>,
}

impl<'a> TargetState<'a> {
    fn name(label: &str) -> Name<'_> {
        ("target", label)
    }

    pub(crate) fn of(database: &'a BuildDatabase, label: &str) -> Option<Self> {
        database.get(Self::name(label))
    }

    /// Saves what `with` makes of these details, and lends it back.
    pub(crate) fn save<'r>(
        database: &'a BuildDatabase,
        label: &str,
        details: &Details<'_>,
        with: impl FnOnce(RecordBody<'a>) -> TargetState<'r>,
    ) -> Self {
        let details = database.put_body(Self::name(label), details);
        Self {
            details,
            ..database.put(Self::name(label), &with(details))
        }
    }

    /// If they are damaged, so is the database, and the next pass does without it.
    pub(crate) fn details(
        &self,
        database: &'a BuildDatabase,
        label: &str,
    ) -> Result<Details<'a>, ActionError> {
        database
            .body(Self::name(label), self.details)
            .ok_or(ActionError::LostInput)
    }

    pub(crate) fn records(
        &self,
        database: &'a BuildDatabase,
        label: &str,
    ) -> Result<Vec<Record>, ActionError> {
        Ok(self.details(database, label)?.records.unpack())
    }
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

    pub(crate) fn of(error: &ActionError) -> Self {
        match error {
            ActionError::Failed(_) | ActionError::Infrastructure(_) => Self::Failed,
            ActionError::Cancelled => Self::Cancelled,
            ActionError::LostInput => Self::Skipped,
        }
    }
}

/// One action's result.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub file: Option<String>,
    /// How to show a file whose name holds a secret. That may have another value by then.
    pub masked_file: Option<String>,
    /// Its `{{out}}`.
    pub out: String,
    /// The digest of its commands, and of all else that is known before it runs.
    pub command: Digest,
    /// What it used of its inputs, with the states.
    pub accesses: Vec<(Access, Digest)>,
    /// The state of the rest of its trace, which names that in the database.
    pub host: Digest,
    pub key: Digest,
    pub verdict: Verdict,
    /// The same key may be given this result again.
    pub reusable: bool,
    pub duration: Duration,
    pub outputs: Vec<OutputFile>,
    pub log: LogPlace,
    /// Why it ran. Empty if its result came from the cache.
    pub reasons: Vec<String>,
    /// The first few calls in it that ran, and how many did, and were cached.
    pub calls: Vec<CallReport>,
    pub call_counts: [u32; 2],
    /// When the pass began in which it ran.
    pub ran_in: Option<SystemTime>,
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct OutputFile {
    /// Its path starts at the root.
    pub output: Output,
    /// Absent if it has not been put on disk.
    pub stamp: Stamp,
}

impl Record {
    /// Whether it may be reused on the word of its target's stamps. None is kept of a hidden file.
    pub(crate) fn stands_with_its_stamps(&self) -> bool {
        let is_sought = |(access, _): &(Access, Digest)| matches!(access, Access::Sought(_));
        self.reusable && !self.accesses.iter().any(is_sought)
    }

    /// Its key, if some of its outputs are not on disk.
    pub(crate) fn key_if_absent(&self) -> Option<Digest> {
        self.outputs
            .iter()
            .any(|it| it.stamp == Stamp::ABSENT)
            .then_some(self.key)
    }
}

/// What many targets share, each saved once under its digest.
pub(crate) fn shared<'a, T: Deserialize<'a>>(
    database: &'a BuildDatabase,
    sort: &'static str,
    name: &Digest,
) -> Option<T> {
    database.get((sort, &name.to_string()))
}

/// The stamps that [`TargetState::host`] names.
pub(crate) const HOST_STAMPS: &str = "host stamps";
/// The accesses, with their states, that [`Record::host`] names.
pub(crate) const HOST_TRACE: &str = "host trace";
