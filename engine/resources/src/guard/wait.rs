//! A guardian's wait for its boards.

use super::protocol::{Request, Wait};
use crate::choose::names;
use crate::locks::claim::Claim;
use crate::locks::lender::Lenders;
use crate::locks::queue::Ticket;
use crate::locks::seat::{Seat, resource_of};
use crate::{Chooser, Error, History, LockFolder, now};
use graph_kdl::resources::Resource;
use graph_process::Cancel;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::{Duration, Instant};

/// How often the user hears of a change of holders.
const NEWS_INTERVAL: Duration = Duration::from_secs(15);
/// Events hand boards over. This is for a waiter that dies between being woken and taking its turn.
const LONGEST_SLEEP: Duration = Duration::from_secs(2);

/// A request's place in the queue, which it keeps if a board turns out to be broken.
pub(super) struct Waiting<'a> {
    request: &'a Request,
    folder: &'a LockFolder,
    lenders: &'a Lenders,
    claim: Claim<'a>,
    began: Instant,
    /// Ties must break the same way in every round.
    seed: u64,
    /// Boards that it could not reset.
    broken: Vec<&'a Resource>,
}

impl<'a> Waiting<'a> {
    pub(super) fn new(
        request: &'a Request,
        folder: &'a LockFolder,
        lenders: &'a Lenders,
    ) -> io::Result<Self> {
        Ok(Self {
            request,
            folder,
            lenders,
            claim: Claim::new(folder, &request.asker)?,
            began: Instant::now(),
            seed: fastrand::u64(..),
            broken: Vec::new(),
        })
    }

    pub(super) fn avoid(&mut self, broken: &'a Resource) {
        self.broken.push(broken);
    }

    /// Waits for a seat for each need. `move_in` runs before anyone else can see them taken.
    pub(super) fn until_seated<T>(
        &mut self,
        cancel: &Cancel,
        tell: &dyn Fn(Wait),
        move_in: impl FnOnce(Vec<Seat>) -> io::Result<T>,
    ) -> Result<T, Error> {
        let patience = self.request.needs.iter().filter_map(|need| need.wait).min();
        let (mut told, mut next_news) = (None, Instant::now());
        while !cancel.is_cancelled() {
            let pause = self.folder.pause()?;
            self.refresh()?;
            if let Some(seats) = self.claim.round(&pause)? {
                return Ok(move_in(seats)?);
            }
            drop(pause);
            let left = patience.map(|patience| patience.saturating_sub(self.began.elapsed()));
            if let (Some(patience), Some(Duration::ZERO)) = (patience, left) {
                let (patience, wait) = (humantime::format_duration(patience), self.news()?);
                let message = format!("gave up after {patience} of waiting for {wait}");
                return Err(Error::Surroundings(message));
            }
            if Instant::now() >= next_news {
                let news = self.news()?;
                let holders: Vec<_> = news.holders.iter().map(|it| it.who.clone()).collect();
                if told.replace(holders.clone()) != Some(holders) {
                    tell(news);
                }
                next_news = Instant::now() + NEWS_INTERVAL;
            }
            let limit = left.unwrap_or(LONGEST_SLEEP).min(LONGEST_SLEEP);
            self.claim.sleep(limit, cancel)?;
        }
        Err(Error::Cancelled)
    }

    /// Ranks again, for boards are used, disabled and lent while a request waits.
    fn refresh(&mut self) -> Result<(), Error> {
        let Request { lab, user, .. } = self.request;
        let mut history = match self.request.as_is {
            true => History::default(),
            false => self.folder.history_for_caller(lab),
        };
        let keys: BTreeMap<_, _> = (lab.resources.iter())
            .map(|resource| (&resource.name, self.lenders.key(self.folder, resource)))
            .collect();
        for board in &self.broken {
            let record = history.0.entry(board.name.clone()).or_default();
            record.set_aside(now());
        }
        let chooser = Chooser {
            lab,
            user,
            history: &history,
            now: now(),
        };
        let mut chance = fastrand::Rng::with_seed(self.seed);
        let (mut wants, mut removed) = (Vec::new(), String::new());
        for (need, boards) in self.request.needs.iter().zip(&self.request.boards) {
            let usable = chooser.usable(boards.iter().filter_map(|it| lab.resource(it)).collect());
            let ranked = chooser.rank(need, &usable.kept, &mut chance);
            let mut boards = names(&ranked.iter().map(|it| it.0).collect::<Vec<_>>());
            // What is lent costs nobody else a board.
            boards.sort_by_key(|name| (keys[name].0 == *name, self.request.spare.contains(name)));
            wants.push(boards);
            removed += &usable.to_string();
        }
        if chooser.check_together(&wants).is_err() {
            let asked = self.names().join(" and ");
            let message = format!("no board is left for {asked}{removed}");
            return Err(Error::Surroundings(message));
        }
        let ticket = &mut self.claim.ticket;
        let key_names = |boards: &Vec<String>| boards.iter().map(|it| keys[it].0.clone()).collect();
        ticket.wants = wants.iter().map(key_names).collect();
        ticket.slots = wants.iter().flatten().map(|it| keys[it].clone()).collect();
        ticket.inside_hold = self.lenders.hold_anything(self.folder);
        Ok(())
    }

    fn names(&self) -> Vec<String> {
        let needs = self.request.needs.iter();
        needs.map(|need| need.name.value.clone()).collect()
    }

    fn news(&self) -> io::Result<Wait> {
        let Ticket { number, slots, .. } = &self.claim.ticket;
        let mut holders = Vec::new();
        for name in slots
            .keys()
            .map(|key| resource_of(key))
            .collect::<BTreeSet<_>>()
        {
            holders.extend(self.folder.holders(name)?);
        }
        let queue = self.folder.queue()?;
        let earlier = queue.iter().take_while(|other| other.number != *number);
        let competes = |other: &&Ticket| other.slots.keys().any(|key| slots.contains_key(key));
        Ok(Wait {
            names: self.names(),
            holders,
            ahead: earlier.filter(competes).count(),
        })
    }
}
