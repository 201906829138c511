//! What a client and a board's host say to each other.
//!
//! They may be different releases of `graph`. So a change to any type that is sent raises the
//! number in [`GREETING`].

use crate::history::UseOutcome;
use crate::locks::inherited::InheritedLocks;
use crate::request::BoardNotice;
use crate::status::BoardStatus;
use crate::user::Requester;
use graph_kdl::resources::{Hook, Resource, Weights};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

/// The host runs `graph internal boards serve`.
pub(crate) const SERVE: &str = "serve";
/// The host's first line. A login script may print before it.
pub(crate) const GREETING: &str = "graph-boards 1";

/// The client's first message.
#[derive(Serialize, Deserialize)]
pub(crate) struct Hello {
    pub boards: Vec<BoardDeclaration>,
    pub asker: Requester,
    pub inherited: InheritedLocks,
    /// The host frees the boards once it has heard nothing for this long.
    pub timeout: Duration,
    pub as_is: bool,
    /// Set when the host is the client's own machine, which is reached through a pipe.
    pub local: Option<LocalPaths>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct LocalPaths {
    pub lock_folder: PathBuf,
    pub root: PathBuf,
}

/// The part of a `resource` that its host needs.
#[derive(Serialize, Deserialize)]
pub(crate) struct BoardDeclaration {
    name: String,
    slots: u32,
    attrs: BTreeMap<String, String>,
    paths: Vec<String>,
    reset: Option<Hook>,
    release: Option<Hook>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ToHost {
    /// Has the client's clock, and comes back as [`FromHost::Pong`].
    Ping(Duration),
    Status,
    /// For every board in the [`Hello`].
    SetDisabled(Option<String>),
    /// Joins the queue. It takes the place of an earlier one, whose boards are freed.
    Ask(Ask),
    Withdraw,
    /// The client has boards for all of its needs, so these will be used.
    Reset,
    /// Comes back as [`FromHost::Confirmed`], after the news of any loss of the hold.
    Confirm(Duration),
    /// Connects a stream to the console with this index in [`FromHost::Ready`].
    Open {
        stream: u32,
        endpoint: usize,
    },
    Stream(u32, StreamMessage),
    /// Changes a file beneath the folder with this index in [`FromHost::Ready`].
    File {
        endpoint: usize,
        path: PathBuf,
        change: FileChange,
    },
    /// Nothing of the client's uses the boards any more. The host exits when they are free.
    Finish(UseOutcome),
}

/// Boards that one host is to give all at once.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Ask {
    /// The answers carry it, since some arrive after their request was withdrawn.
    pub number: u32,
    pub wants: Vec<Want>,
    /// Boards to try last.
    pub reserved: Vec<String>,
    /// It comes from inside a hold, or the client has boards there through another destination.
    pub goes_first: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Want {
    pub name: String,
    pub weights: Option<Weights>,
    pub boards: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum FromHost {
    Pong(Duration),
    Confirmed(Duration),
    Status {
        /// Names the lock folder alike for all clients, whatever they call the host.
        identity: String,
        boards: Vec<BoardStatus>,
    },
    Answer(u32, AskReply),
    Stream(u32, StreamMessage),
    /// The hold must end, for this reason.
    Lost(String),
}

/// To the [`Ask`] of a number.
#[derive(Serialize, Deserialize)]
pub(crate) enum AskReply {
    Notice(BoardNotice),
    /// A board for each want. They are locked, and not yet reset.
    Locked(Vec<String>),
    Ready(BoardsReady),
    /// The request has ended. A status comes first, which shows any board that went out of use.
    Refused(String),
}

/// The boards are reset.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct BoardsReady {
    pub endpoints: Vec<Endpoint>,
    /// For `$GRAPH_HELD`.
    pub held_entries: Vec<String>,
}

/// An attribute whose value means something only on the host.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Endpoint {
    pub board: String,
    pub attribute: String,
    pub value: String,
    pub kind: EndpointKind,
    pub was_reset: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum EndpointKind {
    Serial,
    /// `tcp://HOST:PORT` or `rfc2217://HOST:PORT`
    Socket,
    Folder,
    /// A file or a disk, which is not relayed.
    Other,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum StreamMessage {
    Data(Vec<u8>),
    /// One [`Self::Data`] has been delivered.
    Ack,
    Baud(u32),
    Close,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum FileChange {
    /// The next part of its new content.
    Append(Vec<u8>),
    /// Gives the parts so far its name.
    Commit,
    Remove,
}

impl Hello {
    pub(crate) fn new(boards: &[&Resource], asker: Requester, timeout: Duration) -> Self {
        let declaration = |board: &&Resource| BoardDeclaration {
            name: board.name.clone(),
            slots: board.slots,
            attrs: board.attrs.clone(),
            paths: board.paths.clone(),
            reset: board.reset.clone(),
            release: board.release.clone(),
        };
        Self {
            boards: boards.iter().map(declaration).collect(),
            asker,
            inherited: InheritedLocks::from_environment(),
            timeout,
            as_is: false,
            local: None,
        }
    }
}

impl BoardDeclaration {
    /// What the host's own lab file says of slots, users and hooks goes first.
    pub(crate) fn resource(self, own: impl FnOnce(&str) -> Option<Resource>) -> Resource {
        let own = own(&self.name).unwrap_or_else(|| Resource {
            slots: self.slots,
            ..Resource::new(self.name)
        });
        Resource {
            host: None,
            attrs: self.attrs,
            paths: [own.paths, self.paths].concat(),
            reset: own.reset.or(self.reset),
            release: own.release.or(self.release),
            ..own
        }
    }
}

/// Time since the boot. Unlike `Instant`, it goes on while a laptop sleeps.
pub(crate) fn clock() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    Duration::try_from(time).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::locks::holder::Holder;
    use crate::request::Wait;
    use crate::status::QueuePlace;

    /// One message for each type that is defined outside this file, where a change could go unnoticed.
    #[test]
    fn the_greeting_changes_with_the_format() {
        let mut board = Resource::new("a");
        board.reset = Some(Hook {
            argv: vec!["on".into()],
            timeout: Duration::from_secs(3),
        });
        let mut hello = Hello::new(&[&board], Requester::default(), Duration::from_secs(20));
        hello.inherited = InheritedLocks::default();
        let holders = vec![Holder {
            resource: "a".into(),
            who: "ci".into(),
            since: Some(1.0),
        }];
        let status = BoardStatus {
            holders: holders.clone(),
            queue: vec![QueuePlace {
                asker: Requester::default(),
                since: 2.0,
                inside_hold: false,
            }],
            ..BoardStatus::default()
        };
        let wait = Wait {
            names: vec!["arm".into()],
            holders,
            ahead: 1,
        };
        let all = (
            hello,
            status,
            Weights::default(),
            [UseOutcome::Passed, UseOutcome::Failed, UseOutcome::Unknown].map(ToHost::Finish),
            [
                BoardNotice::Waiting(wait),
                BoardNotice::Warning("hot".into()),
            ]
            .map(|notice| FromHost::Answer(1, AskReply::Notice(notice))),
        );
        let hash = xxhash_rust::xxh3::xxh3_64(&postcard::to_stdvec(&all).unwrap());
        assert_eq!((GREETING, hash), ("graph-boards 1", 0x3388_3df5_6734_198c));
    }
}
