//! The one way from a query to a file. Each read becomes a salsa input, and leaves a trace from
//! which the saved plan learns what it rests on.

use crate::external::{External, ExternalValue, UsedValues};
use crate::ignored::IGNORE_FILE;
use crate::layout::{OUT, on_disk, split};
use crate::{PlanError, Tree, TreeEntry};
use graph_cache::{Digest, FileKind, Observation};
use graph_kdl::Overrides;
use parking_lot::{Mutex, RwLock};
use rustc_hash::{FxHashMap, FxHashSet};
use salsa::{Accumulator, Setter};
use std::sync::Arc;

/// What may have changed since the planner last looked.
#[derive(Clone, Debug, Default)]
pub enum Changes {
    #[default]
    Anything,
    /// These paths, relative to the root, and anything outside the root. A file that came or went
    /// has changed its folder too, and the root is `.`.
    Only(FxHashSet<String>),
}

impl Changes {
    pub fn may_include(&self, path: &str) -> bool {
        match self {
            Self::Anything => true,
            Self::Only(paths) => {
                paths.contains(path) || path.starts_with('/') || path.starts_with("..")
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Question {
    Content,
    Entries,
    /// With those that git ignores.
    AllEntries,
    Kind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Content(Option<Arc<[u8]>>),
    Entries(Arc<[TreeEntry]>),
    Kind(FileKind),
}

#[salsa::input]
struct AnswerInput {
    answer: Result<Answer, PlanError>,
}

#[salsa::input]
struct ExternalInput {
    value: ExternalValue,
}

/// A package's name or a glob, as the key of a query.
#[salsa::interned]
pub(crate) struct Key<'db> {
    #[returns(deref)]
    pub text: String,
}

type Asked = (Question, Arc<str>);

#[salsa::accumulator]
pub(crate) struct Seen(Asked);

struct Known {
    input: AnswerInput,
    observations: Vec<Observation<'static>>,
}

#[salsa::db]
pub(crate) trait Db: salsa::Database {
    fn overrides(&self) -> &Overrides;
    /// How many folders lie above the root.
    fn depth(&self) -> usize;
    fn ask(&self, question: Question, path: &str) -> Result<Answer, PlanError>;
    fn external(&self, external: &External) -> ExternalValue;
}

impl dyn Db + '_ {
    /// `None` if there is no such file.
    pub(crate) fn file(&self, path: &str) -> Result<Option<Arc<[u8]>>, PlanError> {
        let Answer::Content(bytes) = self.ask(Question::Content, path)? else {
            unreachable!()
        };
        Ok(bytes)
    }

    /// What a wildcard sees in a folder, sorted by name.
    pub(crate) fn folder(&self, path: &str) -> Result<Arc<[TreeEntry]>, PlanError> {
        let Answer::Entries(entries) = self.ask(Question::Entries, path)? else {
            unreachable!()
        };
        Ok(entries)
    }

    /// As [`Self::folder`], with what git ignores.
    pub(crate) fn whole_folder(&self, path: &str) -> Result<Arc<[TreeEntry]>, PlanError> {
        let Answer::Entries(entries) = self.ask(Question::AllEntries, path)? else {
            unreachable!()
        };
        Ok(entries)
    }

    pub(crate) fn kind(&self, path: &str) -> FileKind {
        let Ok(Answer::Kind(kind)) = self.ask(Question::Kind, path) else {
            unreachable!()
        };
        kind
    }
}

#[salsa::db]
#[derive(Clone)]
pub(crate) struct Database {
    storage: salsa::Storage<Self>,
    pub tree: Arc<dyn Tree>,
    overrides: Arc<Overrides>,
    depth: usize,
    known: Arc<RwLock<FxHashMap<Asked, Known>>>,
    externals: Arc<Mutex<FxHashMap<External, ExternalInput>>>,
}

#[salsa::db]
impl salsa::Database for Database {}

#[salsa::db]
impl Db for Database {
    fn overrides(&self) -> &Overrides {
        &self.overrides
    }

    fn depth(&self) -> usize {
        self.depth
    }

    fn ask(&self, question: Question, path: &str) -> Result<Answer, PlanError> {
        let asked: Asked = (question, path.into());
        let known = self.known.read().get(&asked).map(|known| known.input);
        let input = known.unwrap_or_else(|| {
            let (answer, observations) = look(&*self.tree, &asked);
            let mut known = self.known.write();
            known
                .entry(asked.clone())
                .or_insert_with(|| Known {
                    input: AnswerInput::new(self, answer),
                    observations,
                })
                .input
        });
        if self.tree.root().is_some() {
            Seen(asked).accumulate(self);
        }
        input.answer(self).clone()
    }

    fn external(&self, external: &External) -> ExternalValue {
        let value = self.peek(external);
        UsedValues(external.clone(), Digest::of_value(&value)).accumulate(self);
        value
    }
}

impl Database {
    pub(crate) fn new(tree: Arc<dyn Tree>, overrides: Arc<Overrides>) -> Self {
        Self {
            storage: salsa::Storage::new(
                cfg_select! { test => Some(Box::new(crate::tests::note_event)), _ => None },
            ),
            depth: tree.root().map_or(0, |root| root.path().iter().count() - 1),
            tree,
            overrides,
            known: Arc::default(),
            externals: Arc::default(),
        }
    }

    /// An external value, for a caller that is no query.
    pub(crate) fn peek(&self, external: &External) -> ExternalValue {
        let read = || ExternalInput::new(self, external.read(&*self.tree));
        let input = *(self.externals.lock().entry(external.clone())).or_insert_with(read);
        input.value(self).clone()
    }

    /// Reads again what may have changed.
    pub(crate) fn refresh(&mut self, changes: &Changes) {
        let Some(root) = self.tree.root().cloned() else {
            return self.look_again(|_, _| true);
        };
        let holds = |seen: &Observation<'_>| {
            !changes.may_include(&seen.path) || seen.stamp.holds(root.stamp(&*seen.path))
        };
        self.look_again(|_, observations| !observations.iter().all(holds));
    }

    pub(crate) fn look_again(&mut self, is_stale: impl Fn(&str, &[Observation<'_>]) -> bool) {
        for (external, input) in Arc::clone(&self.externals).lock().iter() {
            let value = external.read(&*self.tree);
            if *input.value(self) != value {
                _ = input.set_value(self).to(value);
            }
        }
        let known = Arc::clone(&self.known);
        for (asked, known) in known.write().iter_mut() {
            if !is_stale(&asked.1, &known.observations) {
                continue;
            }
            let answer;
            (answer, known.observations) = look(&*self.tree, asked);
            if *known.input.answer(self) != answer {
                _ = known.input.set_answer(self).to(answer);
            }
        }
    }

    fn has_asked_git(&self) -> bool {
        (self.externals.lock().keys()).any(|it| matches!(it, External::Git(_)))
    }

    /// Whether a query has asked about such a path, or about the commit.
    pub(crate) fn has_asked(&self, is_such: impl Fn(&str) -> bool) -> bool {
        self.has_asked_git() || self.known.read().keys().any(|(_, path)| is_such(path))
    }

    pub(crate) fn observe(&self, mut visit: impl FnMut(&Observation<'_>)) {
        if let Some(root) = self.tree.root()
            && self.has_asked_git()
        {
            let files = crate::git::state_files().into_iter();
            files.for_each(|path| visit(&Observation::of(root, path)));
        }
        let known = self.known.read();
        known
            .values()
            .flat_map(|known| &known.observations)
            .for_each(visit);
    }

    /// The fewest observations that vouch for these reads. `is_stamped` names the files whose
    /// kind the caller vouches for itself.
    pub(crate) fn observations(
        &self,
        seen: Vec<&Seen>,
        is_stamped: impl Fn(&str) -> bool,
    ) -> Vec<Observation<'static>> {
        let known = self.known.read();
        let asked: FxHashSet<&Asked> = seen.iter().map(|seen| &seen.0).collect();
        let listed: FxHashSet<&str> = asked
            .iter()
            .filter(|(question, _)| *question == Question::Entries)
            .map(|(_, path)| &**path)
            .collect();
        let covered_by_listing = |seen: &Observation<'_>| {
            seen.stamp.kind() == FileKind::Absent
                && matches!(split(&seen.path), (folder, IGNORE_FILE | ".git") if listed.contains(folder))
        };
        let mut observations: Vec<_> = asked
            .iter()
            .filter(|(question, path)| *question != Question::Kind || !is_stamped(path))
            .flat_map(|asked| &known[*asked].observations)
            .filter(|seen| !covered_by_listing(seen))
            .collect();
        observations.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        observations
            .dedup_by(|a, b| (&a.path, a.stamp, a.content) == (&b.path, b.stamp, b.content));
        observations.into_iter().cloned().collect()
    }
}

fn look(
    tree: &dyn Tree,
    (question, path): &Asked,
) -> (Result<Answer, PlanError>, Vec<Observation<'static>>) {
    let mut observations =
        Vec::from_iter(tree.root().map(|root| Observation::of(root, on_disk(path))));
    let answer = match question {
        Question::Content => tree.read(path).map(|bytes| {
            if let Some(own) = observations.first_mut() {
                own.content = bytes.as_ref().map(Digest::of);
            }
            Answer::Content(bytes.map(Arc::from))
        }),
        Question::Entries | Question::AllEntries => tree.entries(path).and_then(|mut entries| {
            entries.retain(|entry| entry.name != ".git" && entry.name != OUT);
            if *question == Question::Entries {
                observations.extend(tree.drop_ignored(path, &mut entries)?);
            }
            Ok(Answer::Entries(entries.into()))
        }),
        Question::Kind => Ok(Answer::Kind(tree.kind(path))),
    };
    let unreadable =
        |error| PlanError::Infrastructure(format!("cannot read `{}`: {error}", on_disk(path)));
    (answer.map_err(unreadable), observations)
}
