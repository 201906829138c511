//! Boards that other processes hold for this one, from the grant to the end.

use super::link::{HostLink, LinkEvent};
use super::relay::near::Relay;
use super::session::HostSession;
use super::wire::{AskReply, BoardsReady, FromHost, ToHost};
use crate::history::UseOutcome;
use crate::request::{BoardNotice, BoardRequest, OnLoss};
use graph_kdl::resources::Resource;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};

/// Boards that are locked and reset.
pub(crate) struct RemoteGrant {
    /// One for each need, as declared.
    boards: Vec<Resource>,
    hosts: Vec<GrantedHost>,
    /// Where the links have sent their events so far, each with its index.
    events: Receiver<Option<(usize, LinkEvent)>>,
}

struct GrantedHost {
    index: usize,
    link: HostLink,
    ready: BoardsReady,
}

pub(crate) struct RemoteHold {
    /// One for each need. Their `attrs` and `paths` lead to the relays.
    pub(crate) boards: Vec<Resource>,
    pub(crate) held_entries: Vec<String>,
    relays: Vec<Relay>,
    links: Vec<HostLink>,
    /// Warnings, and a `None` for each link that has closed.
    news: Receiver<Option<BoardNotice>>,
}

impl RemoteGrant {
    /// Closes the links to the hosts that gave nothing.
    pub(super) fn new(
        request: &BoardRequest,
        sessions: Vec<HostSession>,
        events: Receiver<Option<(usize, LinkEvent)>>,
    ) -> io::Result<Self> {
        let (mut boards, mut hosts) = (vec![None; request.needs.len()], Vec::new());
        for (index, session) in sessions.into_iter().enumerate() {
            if let (Ok(link), Some(asked)) = (session.link, session.asked) {
                for (&need, board) in asked.needs.iter().zip(asked.locked.iter().flatten()) {
                    boards[need] = request.lab.resource(board).cloned();
                }
                hosts.extend(asked.ready.map(|ready| GrantedHost { index, link, ready }));
            }
        }
        let boards: Option<_> = boards.into_iter().collect();
        let wrong = || io::Error::other("a host gave a board that was not asked for");
        Ok(Self {
            boards: boards.ok_or_else(wrong)?,
            hosts,
            events,
        })
    }

    /// Starts the relays, whose files go in `scratch`.
    pub(crate) fn use_from(mut self, scratch: &Path, on_loss: OnLoss) -> io::Result<RemoteHold> {
        let (sender, news) = channel();
        let names: Vec<_> = self.boards.iter().map(|it| it.name.as_str()).collect();
        let prefix = format!("the hold on {} has ended", names.join(" and "));
        let on_loss: OnLoss = std::sync::Arc::new(move |it| on_loss(format!("{prefix}: {it}")));
        let lose = on_loss.clone();
        let listener = move |event| match event {
            LinkEvent::Message(FromHost::Answer(_, AskReply::Notice(notice))) => {
                drop(sender.send(Some(notice)));
            }
            LinkEvent::Message(FromHost::Lost(reason)) => lose(reason),
            LinkEvent::Message(_) => {}
            LinkEvent::Closed(cause) => {
                lose(cause);
                drop(sender.send(None));
            }
        };
        for host in &self.hosts {
            host.link.handle.set_listener(listener.clone());
        }
        let is_granted = |index: &usize| self.hosts.iter().any(|host| host.index == *index);
        let missed = self.events.try_iter().flatten();
        (missed.filter(|it| is_granted(&it.0))).for_each(|(_, event)| listener(event));

        for board in self.boards.iter_mut().filter(|it| it.host.is_some()) {
            board.paths.clear();
        }
        let (mut relays, mut links, mut held_entries) = (Vec::new(), Vec::new(), Vec::new());
        for GrantedHost { index, link, ready } in self.hosts {
            let folder = scratch.join(format!("host-{index}"));
            let (handle, endpoints) = (link.handle.clone(), &ready.endpoints);
            relays.push(Relay::start(
                handle,
                endpoints,
                &folder,
                &mut self.boards,
                &on_loss,
            )?);
            links.push(link);
            held_entries.extend(ready.held_entries);
        }
        Ok(RemoteHold {
            boards: self.boards,
            held_entries,
            relays,
            links,
            news,
        })
    }
}

impl RemoteHold {
    /// The hosts keep the boards while a process has copies of these.
    pub(crate) fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.links.iter().map(HostLink::descriptor)
    }

    /// Hears from every host that the hold stands. If not, the loss is reported before it returns.
    pub(crate) fn confirm(&self) {
        self.links.iter().for_each(|it| _ = it.handle.round_trip());
    }

    /// Delivers what was written to the consoles and folders, and closes them.
    pub(crate) fn flush(&mut self) {
        self.relays.iter_mut().for_each(Relay::flush);
    }

    /// Waits until every host has freed its boards, or cannot be heard.
    pub(crate) fn finish(self, verdict: UseOutcome, notify: &dyn Fn(BoardNotice)) {
        drop(self.relays);
        for link in &self.links {
            link.handle.send(ToHost::Finish(verdict));
        }
        for _ in &self.links {
            self.news.iter().map_while(|it| it).for_each(notify);
        }
    }
}
