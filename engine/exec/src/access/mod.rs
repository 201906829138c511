//! What an action or a call used, under names that are the same in every checkout.
//!
//! An [`Access`] is a question, such as whether a path exists or what it holds. Its *state* is the
//! digest of the answer. A key is made of the states of all accesses.

mod bitcode;
mod downloads;
mod host;
mod host_trace;
mod host_view;
mod inputs;
mod loader;
mod path_search;
mod relocation;
mod state;

pub use host::{Host, stamp_by_content};
pub(crate) use host::{HostFile, HostFiles, PROCESSOR, within};
pub use host_trace::HostTrace;
pub use host_view::HostView;
pub use inputs::{input_state, inputs_behind};
pub(crate) use loader::{LIBRARY_CACHE, interpreter_of};
pub(crate) use relocation::Relocation;
pub(crate) use state::{FileInfo, Identity, listing, names_on_disk};

use graph_cache::{Digest, Hasher, encode};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;

/// The folder that a path starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Base {
    /// Where the action has its inputs: the root, or its private copy.
    Work,
    /// The root, for an action that has a private copy.
    Root,
    Out,
    Temp,
    /// Cargo's target folder.
    Cargo,
    /// The folder of links on `PATH`.
    Tools,
    /// The root, for a tool that lies in the workspace and for what `..` leads to.
    Beside,
    Home,
    /// `/`
    Top,
}

/// How much of a path was used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Use {
    /// What kind of thing it is, if it is there, and where a symlink leads.
    Look,
    /// Also whether it is empty.
    Size,
    /// What it holds, as a compiler reads it: who else may write it makes no difference.
    Compile,
    Read,
    /// The whole mode of a folder, or of an input outside the root.
    Mode,
    /// The names in it.
    List,
    /// All that is beneath it.
    Tree,
    /// Whether it may be written.
    Write,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Access {
    /// It leads through no symlink.
    Path(Base, String, Use),
    /// A path that was looked for in the folders above the root, which differ between checkouts.
    Upwards(String),
    /// Where the loader's cache says that a shared library is.
    Library(String),
    /// The system's packages, for an action that was not traced.
    Packages,
    /// The names of all inputs.
    InputNames,
    /// One variable of a call, or all of them.
    Variable(String),
    Environment,
    /// An output holds this folder's real path.
    Location(Base),
    /// The action cannot be traced.
    Untraceable,
    /// Whether this machine refuses to trace.
    TracingRefused,
    /// The tools and packages of a server's workers.
    Workers,
    /// The processor's model and features, which `-march=native` asks for.
    Processor,
    /// Which inputs are older than which in a private copy, as make asks.
    InputAges,
    /// What the sandbox hides of a folder that a Cargo test listed, or of a path that it missed.
    Sought(String),
    /// Where `{{out}}` lies in the checkout, for a call that has left it by `..`.
    OutFolder,
    /// Which of the folders on a compiler's `PATH` after the system's has this program.
    Program(String),
    /// The checkout's path, which a symlink or a way out by `..` has named to get back in.
    RootName,
    /// A call's path in `/tmp` or `/dev/shm`, which the sandbox led to the action's own folder.
    Redirected(String),
}

/// All that an action or a call used, with the states.
#[derive(Clone, Default)]
pub struct Trace {
    /// Sorted.
    pub own: Vec<(Access, Digest)>,
    /// What lies outside the workspace. It repeats from action to action, so it is shared.
    pub host: Arc<HostTrace>,
}

impl Trace {
    pub fn key(&self, command: &Digest) -> Digest {
        Self::key_of(command, &self.own, &self.host.state)
    }

    /// The key of a result, given the digest of its command and the two parts of its trace.
    pub fn key_of(command: &Digest, own: &[(Access, Digest)], host: &Digest) -> Digest {
        Hasher::default()
            .digest(command)
            .digest(host)
            .field(encode(own))
            .finish()
    }
}

/// A set of [`Use`]s of one path.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct UseSet(u8);

impl UseSet {
    /// Returns whether that is more than it had.
    pub(crate) fn add(&mut self, how: Use) -> bool {
        let is_new = !self.covers(how);
        self.0 |= u8::from(is_new) << how as u8;
        is_new
    }

    pub(crate) fn has(self, how: Use) -> bool {
        self.0 & 1 << how as u8 != 0
    }

    /// Whether a file's content was used.
    pub(crate) fn has_read(self) -> bool {
        self.has(Use::Compile) || self.has(Use::Read)
    }

    fn covers(self, how: Use) -> bool {
        self.has(how) || self.has_more_than(how)
    }

    fn has_more_than(self, how: Use) -> bool {
        let more: &[Use] = match how {
            Use::Look => &[Use::Size, Use::Compile, Use::Read, Use::List, Use::Tree],
            Use::Size => &[Use::Compile, Use::Read, Use::Tree],
            Use::Compile => &[Use::Read, Use::Tree],
            Use::Read | Use::List => &[Use::Tree],
            Use::Mode | Use::Tree | Use::Write => &[],
        };
        more.iter().any(|&it| self.has(it))
    }

    /// Those that no other implies.
    pub(crate) fn iter(self) -> impl Iterator<Item = Use> {
        let all = [
            Use::Look,
            Use::Size,
            Use::Compile,
            Use::Read,
            Use::Mode,
            Use::List,
            Use::Tree,
            Use::Write,
        ];
        all.into_iter()
            .filter(move |&how| self.has(how) && !self.has_more_than(how))
    }
}

/// As the subject of a sentence.
impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(Base::Tools, name, how) if *how != Use::List => {
                write!(f, "the tool `{name}`")
            }
            Self::Path(base, path, how) => {
                let start = match base {
                    Base::Work | Base::Root | Base::Beside if path.is_empty() => ".",
                    Base::Work | Base::Root | Base::Beside => "",
                    Base::Out => "{{out}}/",
                    Base::Temp => "$TMPDIR/",
                    Base::Cargo => "$CARGO_TARGET_DIR/",
                    Base::Tools => "$PATH",
                    Base::Home => "~/",
                    Base::Top => "/",
                };
                let what = match how {
                    Use::List => "the list of files in ",
                    Use::Mode => "the mode of ",
                    _ => "",
                };
                write!(f, "{what}{start}{path}")
            }
            Self::Upwards(path) => write!(f, "`{path}` in a folder above the root"),
            Self::Library(name) => write!(f, "the place of the library {name}"),
            Self::Packages => f.write_str("the system's set of packages"),
            Self::InputNames => f.write_str("the list of its inputs"),
            Self::Variable(name) => write!(f, "the environment variable `{name}`"),
            Self::Environment => f.write_str("its environment"),
            Self::Location(_) => f.write_str("the path of a folder that its outputs name"),
            Self::Untraceable | Self::TracingRefused => f.write_str("whether it can be traced"),
            Self::Processor => f.write_str("the processor"),
            Self::InputAges => f.write_str("the order of the ages of its inputs"),
            Self::Sought(path) => write!(f, "what is hidden at ./{path}"),
            Self::OutFolder => f.write_str("its output folder"),
            Self::Program(name) => write!(f, "the place of `{name}` on its PATH"),
            Self::Redirected(path) => write!(f, "where {path} leads"),
            Self::RootName => f.write_str("the checkout's path"),
            Self::Workers => f.write_str("the workers' set of tools"),
        }
    }
}
