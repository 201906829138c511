//! A supervisor's wait for the boards of its own host.

use super::context::SupervisorContext;
use crate::choose::{Chooser, names};
use crate::error::BoardError;
use crate::history::{BoardHistory, now};
use crate::locks::held::HeldSlots;
use crate::locks::slot::resource_of;
use crate::locks::waiter::BoardWaiter;
use crate::request::{BoardNotice, BoardRequest, Wait};
use graph_kdl::resources::Resource;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::{Duration, Instant};

/// How often the user hears of a change of holders.
const NEWS_INTERVAL: Duration = Duration::from_secs(15);
/// A cleaner can remove the folders in the middle of an attempt, but not time after time.
const MOST_RETRIES: usize = 20;

/// A request's place in the queue, which it keeps if a board turns out to be broken.
pub(super) struct LocalWait<'a> {
    context: &'a SupervisorContext<'a>,
    waiter: BoardWaiter<'a>,
    began: Instant,
    /// Ties must break the same way in every attempt.
    seed: u64,
    /// Boards that it could not reset.
    broken: Vec<&'a Resource>,
    /// Its client already holds a board, which those in the queue may be waiting for.
    pub(super) goes_first: bool,
}

impl<'a> LocalWait<'a> {
    pub(super) fn new(context: &'a SupervisorContext) -> io::Result<Self> {
        Ok(Self {
            context,
            waiter: BoardWaiter::new(context.folder, &context.request.asker)?,
            began: Instant::now(),
            seed: fastrand::u64(..),
            broken: Vec::new(),
            goes_first: false,
        })
    }

    pub(super) fn avoid(&mut self, broken: &'a Resource) {
        self.broken.push(broken);
    }

    /// Waits for a slot for each need.
    pub(super) fn until_held(&mut self) -> Result<HeldSlots, BoardError> {
        let (cancel, patience) = (self.context.cancel, self.context.request.patience());
        let (mut told, mut next_news) = (None, Instant::now());
        while !cancel.is_cancelled() {
            self.refresh()?;
            if let Some(held) = self.attempt()? {
                return Ok(held);
            }
            let left = patience.map(|patience| patience.saturating_sub(self.began.elapsed()));
            if let (Some(patience), Some(Duration::ZERO)) = (patience, left) {
                return Err(BoardError::Infrastructure(
                    self.news().gave_up_after(patience),
                ));
            }
            if Instant::now() >= next_news {
                let news = self.news();
                let holders: Vec<_> = news.holders.iter().map(|it| it.who.clone()).collect();
                if told.replace(holders.clone()) != Some(holders) {
                    (self.context.notify)(BoardNotice::Waiting(news));
                }
                next_news = Instant::now() + NEWS_INTERVAL;
            }
            let limit = left.unwrap_or(NEWS_INTERVAL).min(NEWS_INTERVAL);
            self.waiter.sleep(limit, cancel)?;
        }
        Err(BoardError::Cancelled)
    }

    fn attempt(&mut self) -> io::Result<Option<HeldSlots>> {
        let mut retries = 0..MOST_RETRIES;
        loop {
            let state = self.context.folder.lock_state();
            match state.and_then(|state| self.waiter.attempt(&state)) {
                Err(it) if it.kind() == io::ErrorKind::NotFound && retries.next().is_some() => {}
                outcome => return outcome,
            }
        }
    }

    /// Ranks again, for boards are used and disabled, and outer holds end, while a request waits.
    fn refresh(&mut self) -> Result<(), BoardError> {
        let SupervisorContext {
            request,
            folder,
            inherited,
            ..
        } = self.context;
        let BoardRequest { lab, user, .. } = request;
        let mut history = match request.as_is {
            true => BoardHistory::default(),
            false => inherited.history(folder, lab),
        };
        let keys: BTreeMap<_, _> = (lab.resources.iter())
            .map(|resource| (&resource.name, inherited.key(folder, resource)))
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
        for (need, boards) in request.needs.iter().zip(&request.boards) {
            let usable = chooser.usable(boards.iter().filter_map(|it| lab.resource(it)).collect());
            let ranked = chooser.rank(need, &usable.kept, &mut chance);
            let mut boards = names(&ranked.iter().map(|it| it.0).collect::<Vec<_>>());
            // A board of an outer hold costs nobody else a board.
            boards.sort_by_key(|name| (keys[name].0 == *name, request.reserved.contains(name)));
            wants.push(boards);
            removed += &usable.to_string();
        }
        if chooser.check_together(&wants).is_err() {
            return Err(BoardError::Infrastructure(request.nothing_left(&removed)));
        }
        let ticket = &mut self.waiter.ticket;
        let key_names = |boards: &Vec<String>| boards.iter().map(|it| keys[it].0.clone()).collect();
        ticket.wants = wants.iter().map(key_names).collect();
        ticket.slots = wants.iter().flatten().map(|it| keys[it].clone()).collect();
        ticket.inside_hold = self.goes_first || inherited.any(folder);
        Ok(())
    }

    fn news(&self) -> Wait {
        let keys = self.waiter.ticket.slots.keys();
        let boards: BTreeSet<_> = keys.map(|key| resource_of(key)).collect();
        // A failure here is the next attempt's to report.
        let holders = boards.iter().flat_map(|it| self.context.folder.holders(it));
        Wait {
            names: self.context.request.names(),
            holders: holders.flatten().collect(),
            ahead: self.waiter.ahead,
        }
    }
}
