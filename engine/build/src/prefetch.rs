//! Checks the targets that a request reached last time, while its plan is still being made.
//!
//! Planning keeps few cores busy, and nearly always ends with the same targets.

use crate::Request;
use crate::dirty::{CheckedTarget, DirtyCheck, Subject};
use graph_cache::Digest;
use graph_kdl::Kind;
use graph_plan::Plan;
use rustc_hash::FxHashMap;

/// Fewer targets are checked sooner than a thread starts.
const WORTH_A_THREAD: usize = 128;
/// How many requests the database remembers.
const PLACES: u8 = 8;

pub(crate) struct Prefetch<'a> {
    check: DirtyCheck<'a>,
    /// `None` for a pass that is not like the last build's.
    request: Option<Digest>,
    guessed: Vec<Subject<'a>>,
    checked: Vec<CheckedTarget<'a>>,
}

impl<'a> Prefetch<'a> {
    pub(crate) fn new(check: DirtyCheck<'a>, request: &Request, is_first_pass: bool) -> Self {
        let is_usual = is_first_pass && request.filters.is_empty() && request.shard.is_none();
        let request = is_usual.then(|| Digest::of_value(&request.selection));
        let remembered = |request| {
            check
                .database
                .remembered(check.root, ("reached", &place(request)), request)
        };
        Self {
            guessed: request.and_then(remembered).unwrap_or_default(),
            checked: Vec::new(),
            check,
            request,
        }
    }

    pub(crate) fn during<T>(&mut self, plan: impl FnOnce() -> T) -> T {
        let (planned, checked) = self.check.beside(plan, &self.guessed);
        self.checked = checked;
        planned
    }

    /// The check of each target that the plan really has.
    pub(crate) fn finish(self, plan: &Plan<'a>, wanted: &[bool]) -> Vec<CheckedTarget<'a>> {
        let heads = plan.heads().iter().zip(wanted);
        let subjects = heads.map(|(head, &wanted)| Subject {
            label: (head.kind != Kind::Group).then_some(head.label),
            wanted,
        });
        if subjects.clone().eq(self.guessed.iter().copied()) {
            return self.checked;
        }
        let subjects = Vec::from_iter(subjects);
        if let Some(request) = self.request.filter(|_| subjects.len() >= WORTH_A_THREAD) {
            (self.check.database).remember::<()>(
                ("reached", &place(request)),
                request,
                Vec::new(),
                &subjects,
            );
        }
        if self.guessed.is_empty() {
            return self.check.of(&subjects);
        }
        let mut known: FxHashMap<_, _> = self.guessed.into_iter().zip(self.checked).collect();
        let mut others = subjects.clone();
        others.retain(|subject| !known.contains_key(subject));
        known.extend(others.iter().copied().zip(self.check.of(&others)));
        // Groups are all alike, and have no state.
        subjects
            .iter()
            .map(|subject| known.remove(subject).unwrap_or_default())
            .collect()
    }
}

fn place(request: Digest) -> String {
    (request.0[0] % PLACES).to_string()
}
