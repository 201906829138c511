//! What a key is made of. The digest and the explanation of a change come from one list, so they
//! cannot disagree.

use crate::Sources;
use graph_cache::Digest;
use graph_kdl::{Recipe, Target};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::fmt;

/// Raised when equal key inputs no longer mean an equal result.
const KEY_VERSION: &str = "graph key 13";

const COMMAND: &str = "command";
const EACH: &str = "`each`";

/// In the order in which a difference best explains a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum KeyInputKind {
    /// A source, by its path.
    File,
    /// A `let`.
    Variable,
    Environment,
    /// A part of the declaration.
    Setting,
    /// A fact of the crate graph.
    Crate,
    /// An output of another target, by its path, or a whole target, by its label.
    Dependency,
    Tool,
    /// A fact of this machine.
    System,
}

/// One thing in a key. Its kind and name say what it is, and its digest how it was.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KeyInput<'a> {
    pub kind: KeyInputKind,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    pub digest: Digest,
}

impl fmt::Display for KeyInput<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match self.kind {
            KeyInputKind::Variable => write!(f, "the variable `{name}`"),
            KeyInputKind::Environment => write!(f, "the environment variable `{name}`"),
            KeyInputKind::Setting => write!(f, "its {name}"),
            KeyInputKind::Tool => write!(f, "the tool `{name}`"),
            _ => f.write_str(name),
        }
    }
}

/// What a key, or a part of one, is made of.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyInputs<'a>(#[serde(borrow)] pub Vec<KeyInput<'a>>);

impl<'a> KeyInputs<'a> {
    /// What the declaration and the crate graph give. The caller adds files and dependencies.
    pub fn declared(target: &Target, sources: &Sources) -> Self {
        // Named one by one, so that a new setting cannot be forgotten.
        let Recipe {
            body,
            inputs,
            excludes,
            deps,
            crates,
            tools,
            env,
            pass_env,
            secret_env,
            outputs,
            optional_outputs,
            each,
            cwd,
            jobs: _,
            depfile,
            writable_inputs,
            network,
            unconfined,
            timeout,
            cache,
            retries,
            needs,
            missing_value: _,
        } = &target.recipe;
        let mut all = Self::default();
        let identity = (KEY_VERSION, &target.label, target.kind);
        let read = (inputs, excludes, deps, crates, tools, pass_env, secret_env);
        let policy = (
            writable_inputs,
            network,
            unconfined,
            timeout,
            cache,
            retries,
            needs,
        );
        let settings = [
            (COMMAND, Digest::of_value(&(body, cwd))),
            (EACH, Digest::of_value(each)),
            ("declared inputs", Digest::of_value(&read)),
            (
                "declared outputs",
                Digest::of_value(&(outputs, optional_outputs, depfile)),
            ),
            ("settings", Digest::of_value(&(identity, policy))),
        ];
        for (name, digest) in settings {
            all.add(KeyInputKind::Setting, name, digest);
        }
        for (name, value) in env {
            all.add(
                KeyInputKind::Environment,
                name.clone(),
                Digest::of_value(value),
            );
        }
        for (name, words) in target
            .recipe
            .texts()
            .into_iter()
            .flat_map(|text| text.variables())
        {
            all.add(
                KeyInputKind::Variable,
                name.to_owned(),
                Digest::of_value(words),
            );
        }
        for (name, digest) in &sources.facts {
            all.add(KeyInputKind::Crate, name.clone(), *digest);
        }
        all
    }

    /// Those that count for every action of the target. The others count through each action's own
    /// file, commands and environment, so a change that reaches only some files runs only those.
    #[must_use]
    pub fn common_to_actions(&self, recipe: &Recipe) -> Self {
        let is_declared = |it: &KeyInput<'_>| {
            let mut env = recipe.env.iter();
            env.any(|(name, value)| *name == it.name && Digest::of_value(value) == it.digest)
        };
        let is_common = |it: &&KeyInput<'a>| match it.kind {
            KeyInputKind::Variable => false,
            KeyInputKind::Setting => ![COMMAND, EACH].contains(&&*it.name),
            KeyInputKind::Environment => !is_declared(it),
            _ => true,
        };
        Self(self.0.iter().filter(is_common).cloned().collect())
    }

    pub fn add(&mut self, kind: KeyInputKind, name: impl Into<Cow<'a, str>>, digest: Digest) {
        self.0.push(KeyInput {
            kind,
            name: name.into(),
            digest,
        });
    }

    /// Sorts the list and drops repeats, so that the order of adding makes no difference.
    pub fn settle(&mut self) {
        self.0.sort();
        self.0.dedup();
    }

    /// The digest of these key inputs on top of those that `base` stands for.
    pub fn digest(&mut self, base: Digest) -> Digest {
        self.settle();
        Digest::of_value(&(base, self))
    }

    /// What is new or different here, as sentences. `before` must be settled.
    pub fn changes_from<'s>(&'s self, before: &'s KeyInputs<'_>) -> impl Iterator<Item = String> {
        let mut namesakes = before.namesakes();
        self.0.iter().filter_map(move |now| match namesakes(now) {
            [] => Some(format!("{now} was added")),
            earlier => (earlier.iter().all(|then| then.digest != now.digest))
                .then(|| format!("{now} changed")),
        })
    }

    /// What `before` has and this settled list lacks, as sentences.
    pub fn removals_from<'s>(&'s self, before: &'s KeyInputs<'_>) -> impl Iterator<Item = String> {
        let mut namesakes = self.namesakes();
        let removed = before
            .0
            .iter()
            .filter(move |then| namesakes(then).is_empty());
        removed.map(|then| format!("{then} was removed"))
    }

    /// Finds those of another's kind and name in this settled list: at once, if asked in order.
    fn namesakes<'s>(&'s self) -> impl FnMut(&KeyInput<'_>) -> &'s [KeyInput<'a>] {
        let mut end = 0;
        move |other| {
            let is_namesake = |own: &KeyInput<'_>| own.identity() == other.identity();
            let start = match self.0.get(end).is_some_and(is_namesake) {
                true => end,
                false => self
                    .0
                    .partition_point(|own| own.identity() < other.identity()),
            };
            end = start
                + self.0[start..]
                    .iter()
                    .take_while(|own| is_namesake(own))
                    .count();
            &self.0[start..end]
        }
    }
}

impl KeyInput<'_> {
    fn identity(&self) -> (KeyInputKind, &str) {
        (self.kind, &self.name)
    }
}
