//! The folder that Cargo works in, and making it ready for an action.

use crate::fetch::{FetchError, Fetched};
use crate::layout::{FOLDER_VARIABLE, text};
use graph_cache::{Digest, Root, encode};
use graph_crates::path::{name, parent};
use graph_process::remove_tree;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

/// One checkout's folder for one Cargo workspace. One action uses it at a time.
#[derive(Clone, Debug)]
pub struct Folder(pub PathBuf);

/// What an action is going to do with Cargo. Paths start at the root.
pub struct Usage<'a> {
    /// The manifests of the workspaces that its steps name.
    pub workspaces: &'a [String],
    /// Its own programs start Cargo, and so may build anything.
    pub is_open_ended: bool,
    /// All that it may read.
    pub inputs: Vec<&'a str>,
    /// The environment that it would have without Cargo's folder.
    pub env: &'a BTreeMap<String, String>,
}

/// What an action needs in order to use a [`Folder`].
#[derive(Debug, Default)]
pub struct Prepared {
    /// Replaces what the action has under these names. Not for the key.
    pub env: Vec<(String, String)>,
    /// The lock files of its workspaces, which may have been made just now.
    pub lock_files: Vec<String>,
    /// For the start of the action's log.
    pub warnings: String,
}

/// Why a [`Folder`] could not be made ready.
#[derive(Debug, thiserror::Error)]
pub enum PrepareError {
    #[error("`{0}` is out of date: run `cargo update --workspace` beside it")]
    OutdatedLock(String),
    #[error("cannot prepare Cargo's folder: {0}")]
    Io(#[from] io::Error),
}

impl Folder {
    /// Cargo's target folder.
    pub fn target(&self) -> PathBuf {
        self.0.join("target")
    }

    /// The last action's target folder, from which files can be taken that the cache vouches for.
    pub fn previous(&self) -> PathBuf {
        self.0.join("previous")
    }

    /// The file to hold locked from before [`Self::prepare`] until the action has ended.
    pub fn lock_file(&self) -> io::Result<File> {
        fs::create_dir_all(&self.0)?;
        File::create(self.0.join("lock"))
    }

    /// Fetches what is missing, and empties the target folder.
    pub fn prepare(&self, root: &Root, usage: &Usage<'_>) -> Result<Prepared, PrepareError> {
        remove_tree(&self.previous())?;
        if self.target().exists() {
            fs::rename(self.target(), self.previous())?;
        }
        fs::create_dir(self.target())?;
        let mut prepared = Prepared {
            env: self.env(usage),
            ..Prepared::default()
        };
        self.fetch(root, usage, &mut prepared)?;
        Ok(prepared)
    }

    fn fetch(
        &self,
        root: &Root,
        usage: &Usage<'_>,
        prepared: &mut Prepared,
    ) -> Result<(), PrepareError> {
        let record = self.0.join("fetched");
        let before = fs::read(&record).unwrap_or_default();
        let mut fetched: BTreeMap<String, Fetched> =
            postcard::from_bytes(&before).unwrap_or_default();
        let home = Path::new(
            usage
                .env
                .get("CARGO_HOME")
                .map_or("~/.cargo", String::as_str),
        );
        let manifests = usage.named("Cargo.toml").map(|it| root.stamp(it));
        let manifests = Digest::of_value(&Vec::from_iter(manifests));
        for folder in usage.workspace_folders() {
            let lock = graph_crates::path::join(folder, "Cargo.lock");
            let last = fetched.entry(folder.to_owned()).or_default();
            let warning = match last.update(&root.join(folder), home, manifests) {
                Ok(()) => None,
                Err(FetchError::Incomplete(why)) => Some(format!(
                    "`cargo fetch` failed, so Cargo has only what it downloaded before:\n{why}"
                )),
                // A program may never go near that workspace.
                Err(FetchError::OutdatedLock) if usage.is_open_ended => {
                    Some(format!("{}\n", PrepareError::OutdatedLock(lock.clone())))
                }
                Err(FetchError::OutdatedLock) => return Err(PrepareError::OutdatedLock(lock)),
            };
            prepared
                .warnings
                .extend(warning.map(|it| format!("warning: {it}")));
            prepared.lock_files.push(lock);
        }
        let after = encode(&fetched);
        if after != before {
            fs::write(record, after)?;
        }
        Ok(())
    }

    fn env(&self, usage: &Usage<'_>) -> Vec<(String, String)> {
        let mut env = vec![(FOLDER_VARIABLE, text(&self.target()))];
        // Unless `PATH` names it, Cargo looks in its home first, and finds rustup's proxies.
        if let (Some(path), Some(home)) = (usage.env.get("PATH"), usage.env.get("CARGO_HOME")) {
            env.push(("PATH", format!("{path}:{home}/bin")));
        }
        // A step passes the same as options, so that its tests do not inherit them.
        if usage.is_open_ended {
            env.push(("CARGO_TARGET_DIR", text(&self.target())));
            env.push(("CARGO_NET_OFFLINE", "true".into()));
        }
        // A configured wrapper, such as sccache, would compile where nothing can see it.
        if !usage.env.contains_key("RUSTC_WRAPPER") {
            env.push(("RUSTC_WRAPPER", String::new()));
        }
        env.into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }
}

impl Usage<'_> {
    fn named(&self, file: &'static str) -> impl Iterator<Item = &str> {
        self.inputs
            .iter()
            .copied()
            .filter(move |it| name(it) == file)
    }

    fn workspace_folders(&self) -> BTreeSet<&str> {
        let mut folders: BTreeSet<_> = self.workspaces.iter().map(|it| parent(it)).collect();
        if self.is_open_ended {
            folders.extend(self.named("Cargo.lock").map(parent));
            folders.extend(
                self.named("Cargo.toml")
                    .map(parent)
                    .filter(|it| it.is_empty()),
            );
        }
        folders
    }
}
