//! Looking at boards and taking them out of use, on whichever host they are.

use crate::error::BoardError;
use crate::locks::folder::LockFolder;
use crate::locks::inherited::InheritedLocks;
use crate::remote::link::{HostLink, LinkEvent, by_host};
use crate::remote::wire::{FromHost, Hello, ToHost};
use crate::status::BoardStatus;
use crate::user::{Requester, User};
use graph_kdl::resources::{Lab, Resource, SshHost};
use std::collections::BTreeMap;
use std::io;
use std::sync::mpsc::{Receiver, channel};

/// Each board's status by its name, or why its host gave none. The hosts are asked at once.
pub fn statuses(
    lab: &Lab,
    user: &User,
) -> io::Result<BTreeMap<String, Result<BoardStatus, String>>> {
    let (mut local, mut asked) = (Lab::default(), Vec::new());
    for (host, boards) in by_host(&lab.resources) {
        match host {
            Some(host) => asked.push((StatusQuery::start(host, &boards, None), boards)),
            None => local.resources = boards.into_iter().cloned().collect(),
        }
    }
    let folder = LockFolder::open(&LockFolder::default_path())?;
    let inherited = InheritedLocks::from_environment();
    let local = BoardStatus::of_all(&folder, &local, user, &inherited, false)?.into_iter();
    let mut all: BTreeMap<_, _> = local.map(|it| (it.name.clone(), Ok(it))).collect();
    for (query, boards) in asked {
        match query.and_then(StatusQuery::answer) {
            Ok(statuses) => all.extend(statuses.into_iter().map(|it| (it.name.clone(), Ok(it)))),
            Err(cause) => all.extend(
                boards
                    .iter()
                    .map(|it| (it.name.clone(), Err(cause.clone()))),
            ),
        }
    }
    Ok(all)
}

/// Keeps new runs off a board, with a note of who did it and why. `None` brings it back.
pub fn set_disabled(board: &Resource, note: Option<String>) -> Result<(), BoardError> {
    let Some(host) = &board.host else {
        let folder = LockFolder::open(&LockFolder::default_path())?;
        return Ok(folder.set_disabled(&board.name, note)?);
    };
    let query = StatusQuery::start(host, &[board], Some(note));
    (query.and_then(StatusQuery::answer).map(drop)).map_err(BoardError::Infrastructure)
}

/// A connection that holds nothing.
struct StatusQuery {
    _link: HostLink,
    events: Receiver<LinkEvent>,
}

impl StatusQuery {
    fn start(
        host: &SshHost,
        boards: &[&Resource],
        disable: Option<Option<String>>,
    ) -> Result<Self, String> {
        let (sender, events) = channel();
        let hello = Hello::new(boards, Requester::default(), host.timeout);
        let link = HostLink::over_ssh(host, hello, move |event| drop(sender.send(event)))?;
        if let Some(note) = disable {
            link.handle.send(ToHost::SetDisabled(note));
        }
        link.handle.send(ToHost::Status);
        Ok(Self {
            _link: link,
            events,
        })
    }

    fn answer(self) -> Result<Vec<BoardStatus>, String> {
        loop {
            match self.events.recv().map_err(|error| error.to_string())? {
                LinkEvent::Message(FromHost::Status { boards, .. }) => return Ok(boards),
                LinkEvent::Message(_) => {}
                LinkEvent::Closed(cause) => return Err(cause),
            }
        }
    }
}
