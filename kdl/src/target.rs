//! One target, with its template, matrix and variables expanded.

use crate::console::Session;
use crate::resources::Need;
use crate::{Kind, Label, Pattern, Span, Spanned, Text};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// A declaration of any kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub label: Label,
    /// Where its name is written.
    #[serde(skip)]
    pub span: Span,
    pub kind: Kind,
    pub about: Option<String>,
    pub tags: Vec<String>,
    pub recipe: Recipe,
}

/// All of a declaration that can change its result.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recipe {
    pub body: Body,
    pub inputs: Vec<InputArgument>,
    /// The `inputs` that begin with `!`, without it.
    pub excludes: Vec<Spanned<String>>,
    /// Never a [`Pattern::Name`]: in a target file, a bare name is of the same package.
    pub deps: Vec<Spanned<Pattern>>,
    pub crates: Vec<CrateUse>,
    /// Its own, and those that `graph.kdl` gives every target.
    pub tools: Vec<Spanned<String>>,
    pub env: Vec<(String, Text)>,
    pub pass_env: Vec<String>,
    pub secret_env: Vec<String>,
    pub outputs: Vec<Text>,
    /// Those with `optional=#true`, which are not among the `outputs`.
    pub optional_outputs: Vec<Text>,
    pub each: Option<Each>,
    /// Where its commands start. No placeholder in it gives a list or a board's value.
    pub cwd: Option<Text>,
    /// How many job slots each of its actions takes, if not one.
    pub jobs: Option<u32>,
    pub depfile: Option<Text>,
    pub writable_inputs: bool,
    pub network: bool,
    /// `sandbox #false`
    pub unconfined: bool,
    pub timeout: Option<Duration>,
    /// `cache #true` or `cache #false`, where it is written.
    pub cache: Option<bool>,
    pub retries: u32,
    pub needs: Vec<Need>,
    /// Why `{{git.commit}}` or its like has no value here. Planning the target's sources fails.
    pub missing_value: Option<Spanned<String>>,
}

impl Recipe {
    /// Its `run`, `sh` and `cargo` lines. Any other body has none.
    pub fn steps(&self) -> &[Step] {
        match &self.body {
            Body::Steps(steps) => steps,
            _ => &[],
        }
    }

    /// What its `each` includes.
    pub fn each_files(&self) -> &[Files] {
        self.each.as_ref().map_or(&[], |each| &each.files)
    }

    /// What its `inputs` and its `each` include.
    pub fn files(&self) -> impl Iterator<Item = &Files> {
        let inputs = self.inputs.iter().map(|input| &input.files);
        inputs.chain(self.each_files())
    }

    /// Whether `env`, `pass-env` or `secret-env` names this variable.
    pub fn has_env(&self, name: &str) -> bool {
        let set = self.env.iter().map(|(name, _)| name);
        let mut names = set.chain(&self.pass_env).chain(&self.secret_env);
        names.any(|known| known == name)
    }

    /// Every text in it. The label of a [`Files::Outputs`] is in none, but its glob is one.
    pub fn texts(&self) -> Vec<&Text> {
        let mut texts = Vec::with_capacity(16);
        match &self.body {
            Body::Nothing | Body::Fetch(_) => {}
            Body::Console(session) => texts = session.texts(),
            Body::Steps(steps) => {
                for step in steps {
                    match step {
                        Step::Run {
                            argv,
                            stdout,
                            stdin,
                        } => texts.extend(argv.iter().chain(stdout).chain(stdin)),
                        Step::Sh(script) => texts.push(script),
                        Step::Cargo(cargo) => texts.extend(&cargo.args),
                    }
                }
            }
        }
        texts.extend(self.files().filter_map(|files| match files {
            Files::Sources(glob) => Some(glob),
            Files::Outputs { glob, .. } => glob.as_ref(),
        }));
        texts.extend(self.env.iter().map(|(_, value)| value));
        texts.extend(self.outputs.iter().chain(&self.optional_outputs));
        texts.extend(self.depfile.iter().chain(&self.cwd));
        texts
    }
}

/// What runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Body {
    /// A group.
    #[default]
    Nothing,
    /// In order, as one action.
    Steps(Vec<Step>),
    Console(Box<Session>),
    Fetch(Fetch),
}

/// A `run`, `sh` or `cargo` line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// `argv` begins with the program. `stdout` is a name under `{{out}}`.
    Run {
        argv: Vec<Text>,
        stdout: Option<Text>,
        stdin: Option<Text>,
    },
    Sh(Text),
    Cargo(Cargo),
}

/// A `cargo` line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cargo {
    #[serde(skip)]
    pub span: Span,
    pub subcommand: String,
    pub args: Vec<Text>,
    pub package: Option<Spanned<String>>,
    pub manifest: Option<Spanned<String>>,
    pub target: Option<String>,
    pub profile: Option<String>,
    pub features: Vec<String>,
    /// Its packages get the features that they would have under `--workspace`.
    pub workspace_features: bool,
}

/// The properties of a `fetch`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fetch {
    pub url: Spanned<String>,
    pub checksum: Option<Checksum>,
    pub unpack: bool,
}

impl Fetch {
    /// The URL, if it is a path from the root.
    pub fn path(&self) -> Option<&str> {
        Some(&*self.url.value).filter(|it| !it.contains("://") && !it.starts_with('/'))
    }

    /// The parts of the URL that may be secret: the user and password, and the query.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let rest = self.url.value.split_once("://").map_or("", |it| it.1);
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        let credentials = address.rsplit_once('@').map_or("", |it| it.0);
        [credentials, query].into_iter().filter(|it| !it.is_empty())
    }
}

/// In lower-case hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Checksum {
    Sha256(String),
    Blake3(String),
}

/// One argument of `inputs`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputArgument {
    pub files: Files,
    /// Where it goes in the private copy.
    pub at: Option<String>,
    /// It may be absent.
    pub optional: bool,
}

/// The files that each have an action.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Each {
    pub files: Vec<Files>,
    /// The arguments that begin with `!`, without it. They may still be inputs.
    pub excludes: Vec<Spanned<String>>,
}

/// Files named by a glob. In `inputs`, the glob may hold `{{file}}`, `{{dir}}` and `{{stem}}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Files {
    Sources(Text),
    Outputs {
        label: Spanned<Label>,
        glob: Option<Text>,
    },
}

impl Files {
    /// Where they are named.
    pub fn span(&self) -> &Span {
        match self {
            Self::Sources(glob) => &glob.span,
            Self::Outputs { label, .. } => &label.span,
        }
    }
}

/// One argument of `crates`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CrateUse {
    pub name: Spanned<String>,
    pub direct_only: bool,
}
