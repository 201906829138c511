//! The state of the boards that one lock folder serves.

use crate::choose::Chooser;
use crate::history::{BoardRecord, now};
use crate::locks::folder::LockFolder;
use crate::locks::holder::Holder;
use crate::locks::inherited::InheritedLocks;
use crate::user::{Requester, User};
use graph_kdl::resources::Lab;
use serde::{Deserialize, Serialize};
use std::io;

/// One board, as its host sees it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BoardStatus {
    pub name: String,
    pub slots: u32,
    pub record: BoardRecord,
    pub holders: Vec<Holder>,
    pub queue: Vec<QueuePlace>,
    /// Why the caller cannot have it.
    pub out_of_use: Option<String>,
    /// A hold that the caller runs inside has it.
    pub is_inherited: bool,
}

/// A request that is waiting.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueuePlace {
    pub asker: Requester,
    /// In Unix seconds.
    pub since: f64,
    pub(crate) inside_hold: bool,
}

impl BoardStatus {
    /// Of each resource of the lab. With `as_is`, only `allow` puts a board out of use.
    pub(crate) fn of_all(
        folder: &LockFolder,
        lab: &Lab,
        user: &User,
        inherited: &InheritedLocks,
        as_is: bool,
    ) -> io::Result<Vec<Self>> {
        let (records, queue) = (folder.history(lab), folder.queue()?);
        let history = (!as_is).then(|| inherited.history(folder, lab));
        let chooser = Chooser {
            lab,
            user,
            history: &history.unwrap_or_default(),
            now: now(),
        };
        let boards = lab.resources.iter().map(|board| {
            let waiting = queue.iter().filter(|ticket| ticket.wants(&board.name));
            let places = waiting.map(|ticket| QueuePlace {
                asker: ticket.asker.clone(),
                since: ticket.since,
                inside_hold: ticket.inside_hold,
            });
            Ok(Self {
                name: board.name.clone(),
                slots: board.slots,
                record: records.of(&board.name),
                holders: folder.holders(&board.name)?,
                queue: places.collect(),
                out_of_use: chooser.usable(vec![board]).removed.pop().map(|it| it.1),
                is_inherited: inherited.include(folder, board),
            })
        });
        boards.collect()
    }

    /// The slots that nobody holds or waits for.
    pub(crate) fn free_slots(&self) -> u32 {
        let taken = self.holders.len() + self.queue.len();
        (self.slots.saturating_sub(taken as u32)).max(self.is_inherited.into())
    }
}
