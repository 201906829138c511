//! Surveys the targets that a request reached last time, while its plan is still being made.
//!
//! Planning keeps few cores busy, and nearly always ends with the same targets.

use super::Node;
use crate::Request;
use crate::survey::{Subject, Survey};
use graph_cache::Digest;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::{panic, thread};

/// Fewer targets are surveyed sooner than a thread starts.
const WORTH_A_THREAD: usize = 128;
/// How many requests the ledger remembers.
const PLACES: u8 = 8;

pub(crate) struct HeadStart<'s, 'a> {
    pub(super) survey: Survey<'s, 'a>,
    /// `None` for a round that is not like the last build's.
    request: Option<Digest>,
    guessed: Vec<Subject<'a>>,
    nodes: Vec<Mutex<Node<'a>>>,
}

impl<'s, 'a> HeadStart<'s, 'a> {
    pub(crate) fn new(survey: Survey<'s, 'a>, request: &Request, is_first_round: bool) -> Self {
        let is_usual = is_first_round && request.filters.is_empty();
        let request = is_usual.then(|| Digest::of_value(&request.selection));
        let recall = |request| survey.ledger.recall(("reached", &place(request)), request);
        Self {
            guessed: request.and_then(recall).unwrap_or_default(),
            nodes: Vec::new(),
            survey,
            request,
        }
    }

    pub(crate) fn during<T>(&mut self, plan: impl FnOnce() -> T) -> T {
        if self.guessed.is_empty() {
            return plan();
        }
        thread::scope(|scope| {
            let surveyor = scope.spawn(|| self.nodes = self.survey.of(&self.guessed));
            let planned = plan();
            surveyor
                .join()
                .unwrap_or_else(|it| panic::resume_unwind(it));
            planned
        })
    }

    /// A node for each of the targets that the plan really has.
    pub(super) fn finish(self, subjects: &[Subject<'a>]) -> Vec<Mutex<Node<'a>>> {
        if self.guessed == subjects {
            return self.nodes;
        }
        if let Some(request) = self.request.filter(|_| subjects.len() >= WORTH_A_THREAD) {
            let name = ("reached", &*place(request));
            (self.survey.ledger).remember::<()>(name, request, Vec::new(), &subjects);
        }
        if self.guessed.is_empty() {
            return self.survey.of(subjects);
        }
        let mut known: FxHashMap<_, _> = self.guessed.into_iter().zip(self.nodes).collect();
        let mut others = subjects.to_vec();
        others.retain(|subject| !known.contains_key(subject));
        known.extend(others.iter().copied().zip(self.survey.of(&others)));
        // Groups are all alike, and have no findings.
        let take = |subject| known.remove(subject).unwrap_or_default();
        subjects.iter().map(take).collect()
    }
}

fn place(request: Digest) -> String {
    (request.0[0] % PLACES).to_string()
}
