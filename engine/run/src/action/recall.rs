//! An action's result in the remote cache: finding it there, and putting it there.

use super::narrowing::KEPT_LISTS;
use super::{Action, Pending, Reads};
use crate::receipt::Record;
use crate::remote::RUNTIME;
use crate::remote::is_shared;
use crate::round::{Round, Shift};
use crate::target::{Opened, restore_record};
use graph_cache::{Digest, encode};
use graph_remote::{Remote, Unavailable};

impl<'a> Pending<'a> {
    /// Settles the action if the server has its result, and otherwise gives it back.
    pub(crate) fn recall(self, shift: &Shift<'_, 'a>) -> Option<Self> {
        let Some(record) = self.action.recall(shift.round, &self.tracker.opened) else {
            return Some(self);
        };
        if self.tracker.add(self.action.position, record, false, None) {
            self.tracker.finish(shift);
        }
        None
    }
}

/// The lists of reads that runs of an action have given on any machine, newest first.
async fn lists(remote: &Remote, base: &Digest) -> Vec<Reads> {
    let note = remote.note(base).await.unwrap_or_default();
    postcard::from_bytes(&note).unwrap_or_default()
}

impl Action {
    fn recall(&self, round: &Round<'_>, opened: &Opened<'_>) -> Option<Record> {
        let remote = round.uplink?.remote();
        if round.is_stopped() || !is_shared(opened) || !opened.may_be_cached(round) {
            return None;
        }
        let lists = match opened.narrowing {
            Some(_) => RUNTIME
                .block_on(lists(remote, &self.base))
                .into_iter()
                .map(Some)
                .collect(),
            None => vec![None],
        };
        let wanted = round.wanted[opened.node];
        let (entry, reads) = lists.into_iter().take(KEPT_LISTS).find_map(|reads| {
            let mut keys = self.keys(round, opened, reads.as_ref());
            let fetch = async |key| {
                let mut entry = remote.get(&key).await.ok()?;
                if wanted {
                    remote.download_all(&mut entry).await.ok()?;
                }
                Some(entry)
            };
            Some((keys.find_map(|key| RUNTIME.block_on(fetch(key)))?, reads))
        })?;
        round
            .store
            .record(&entry)
            .ok()
            .filter(|()| !round.store.read_only())?;
        if let Some(reads) = &reads {
            reads.store(round.store, &self.base).ok()?;
        }
        let mut record = self.record_of(entry, reads);
        (!wanted || restore_record(round, &mut record).ok()?).then_some(record)
    }

    /// Under `--remote-write`, uploads a stored result. One that is not `fresh` may be there already.
    pub(crate) fn share(
        &self,
        round: &Round<'_>,
        opened: &Opened<'_>,
        record: &Record,
        fresh: bool,
    ) {
        let confined = graph_process::landlock_is_enforced()
            && opened.kit.workforce.is_none_or(|workers| workers.confined);
        let uplink = round
            .uplink
            .filter(|uplink| uplink.writes && uplink.is_up());
        let Some(uplink) = uplink.filter(|_| confined && is_shared(opened)) else {
            return;
        };
        let (remote, store) = (uplink.remote().clone(), uplink.store());
        let (key, base, reads) = (record.key, self.base, record.reads.clone());
        uplink.in_background(async move {
            if fresh || remote.get(&key).await.is_err() {
                remote
                    .put(store.get(&key).ok_or(Unavailable::Missing)?)
                    .await?;
            }
            let Some(reads) = reads else { return Ok(()) };
            let mut lists = lists(&remote, &base).await;
            if lists.contains(&reads) {
                return Ok(());
            }
            lists.insert(0, reads);
            lists.truncate(KEPT_LISTS);
            remote.put_note(&base, encode(&lists)).await
        });
    }
}
