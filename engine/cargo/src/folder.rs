//! The folder that Cargo works in, and making it ready for an action.

use crate::PrepareError;
use crate::fetch::{Downloads, Progress};
use crate::layout::{FOLDER_VARIABLE, text};
use graph_cache::{Digest, Root};
use graph_crates::path::{join, parent};
use graph_process::remove_tree;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

/// One of a checkout's folders for a Cargo workspace. One action uses it at a time.
#[derive(Clone, Debug)]
pub struct Folder(pub PathBuf);

/// What an action is going to do with Cargo. Paths start at the root.
pub struct Usage<'a> {
    /// For each step: the manifest of its workspace, and the one that it names.
    pub workspaces: &'a [[String; 2]],
    /// Its own programs start Cargo, and so may build anything.
    pub is_open_ended: bool,
    /// The program that it starts as `cargo`.
    pub cargo: PathBuf,
    /// All that it may read.
    pub inputs: Vec<&'a str>,
    /// Of the manifests among those.
    pub manifests: Digest,
    /// The file that remembers what has been fetched.
    pub record: PathBuf,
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
        graph_process::remove_default_acl(&self.0);
        File::create(self.0.join("lock"))
    }

    /// Empties the target folder, and fetches for the workspaces that the action is sure to use.
    pub fn prepare(
        &self,
        root: &Root,
        usage: &Usage<'_>,
        progress: Progress<'_>,
    ) -> Result<(Prepared, Downloads), PrepareError> {
        remove_tree(&self.previous())?;
        if self.target().exists() {
            fs::rename(self.target(), self.previous())?;
        }
        fs::create_dir(self.target())?;
        let mut downloads = Downloads {
            root: text(root.path()),
            home: usage
                .env
                .get("CARGO_HOME")
                .map(PathBuf::from)
                .unwrap_or_default(),
            cargo: usage.cargo.clone(),
            manifests: usage.manifests,
            record: usage.record.clone(),
            has_run: false,
            checksums: BTreeMap::new(),
            done: BTreeSet::new(),
            workspaces: usage.workspaces.to_vec(),
        };
        // The sandbox can only allow what is there, and a later fetch may be the first.
        if downloads.home.is_absolute() {
            for part in ["registry", "git"] {
                _ = fs::create_dir_all(downloads.home.join(part));
            }
        }
        let mut prepared = Prepared {
            env: self.env(usage),
            lock_files: usage.lock_files(),
            warnings: String::new(),
        };
        for lock_file in &prepared.lock_files {
            prepared.warnings += &match downloads.fetch(lock_file, progress) {
                // A program may never go near that workspace.
                Err(error @ PrepareError::OutdatedLock(_)) if usage.is_open_ended => {
                    format!("warning: {error}\n")
                }
                fetched => fetched?,
            };
        }
        Ok((prepared, downloads))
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
    fn lock_files(&self) -> Vec<String> {
        let mut folders: BTreeSet<_> = self.workspaces.iter().map(|[it, _]| parent(it)).collect();
        if self.is_open_ended && self.inputs.contains(&"Cargo.toml") {
            folders.insert("");
        }
        Vec::from_iter(folders.iter().map(|it| join(it, "Cargo.lock")))
    }
}
