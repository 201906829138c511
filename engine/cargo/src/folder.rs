//! The lasting target folder, and making it ready for an action.

use crate::action::Action;
use crate::basis::changes_of;
use crate::fetch::FetchError;
use crate::record::Record;
use crate::units::Units;
use graph_cache::Digest;
use graph_process::remove_tree;
use serde::Serialize;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Tells a step where the folder is. Without it, as in a task, a step is plain Cargo.
pub(crate) const FOLDER_VARIABLE: &str = "GRAPH_CARGO_FOLDER";

/// One checkout's lasting folder for one Cargo workspace. One action uses it at a time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Folder {
    path: PathBuf,
    open_ended: bool,
}

/// What an action needs in order to use a [`Folder`].
#[derive(Debug, Default)]
pub struct Prepared {
    /// Replaces what the action has under these names. Not for the key.
    pub env: Vec<(String, String)>,
    pub read: Vec<PathBuf>,
    pub write: PathBuf,
    /// For the start of the action's log.
    pub warnings: String,
}

#[derive(Debug, thiserror::Error)]
pub enum PrepareError {
    #[error("`{}` is out of date: run `cargo update --workspace` beside it", .0.display())]
    OutdatedLock(PathBuf),
    #[error("cannot prepare Cargo's folder: {0}")]
    Io(#[from] io::Error),
}

impl Prepared {
    fn warn(&mut self, text: String) {
        self.warnings.extend(["warning: ", &text]);
    }
}

impl Folder {
    /// The folder under the absolute `state` for one `owner`, such as a workspace's manifest.
    /// It is `open_ended` if its actions' own programs start Cargo, and so may build anything.
    pub fn new(state: &Path, owner: &impl Serialize, open_ended: bool) -> Self {
        let name = Digest::of_value(&(owner, open_ended)).to_string();
        Self {
            path: state.join("cargo").join(&name[..12]),
            open_ended,
        }
    }

    /// The file to hold locked from before [`Self::prepare`] until the action has ended.
    pub fn lock_file(&self) -> io::Result<File> {
        fs::create_dir_all(&self.path)?;
        File::create(self.path.join("lock"))
    }

    /// Fetches what is missing, and removes what Cargo would wrongly take for fresh.
    /// The action will run in `place`: the root, or its private copy.
    pub fn prepare(
        &self,
        root: &Path,
        place: &Path,
        action: &Action<'_>,
    ) -> Result<Prepared, PrepareError> {
        let (target, record_file) = (target_in(&self.path), self.path.join("record"));
        let wrapper = self.wrapper(place, action)?;
        let mut record = match Record::load(&record_file, &wrapper, action) {
            Some(record) => record,
            None => {
                // Until the folder is gone, no record may vouch for what is left of it.
                fs::write(&record_file, "")?;
                remove_tree(&target)?;
                fs::write(wrapper_in(&self.path), &wrapper)?;
                fs::set_permissions(wrapper_in(&self.path), fs::Permissions::from_mode(0o755))?;
                Record::new(wrapper)
            }
        };
        fs::create_dir_all(&target)?;
        let mut prepared = Prepared {
            env: self.env(action),
            read: vec![wrapper_in(&self.path)],
            write: target.clone(),
            warnings: String::new(),
        };

        let home = Path::new(action.env.get("CARGO_HOME").unwrap_or(&""));
        let manifests = changes_of(root, action, "Cargo.toml");
        for folder in self.workspace_folders(action) {
            let lock = Path::new(folder).join("Cargo.lock");
            let fetched = record.fetched.entry(folder.to_owned()).or_default();
            match fetched.update(&root.join(folder), home, manifests) {
                Ok(()) => {}
                Err(FetchError::Incomplete(why)) => prepared.warn(format!(
                    "`cargo fetch` failed, so Cargo has only what it downloaded before:\n{why}"
                )),
                // A program may never go near that workspace.
                Err(FetchError::OutdatedLock) if self.open_ended => {
                    prepared.warn(format!("{}\n", PrepareError::OutdatedLock(lock.clone())))
                }
                Err(FetchError::OutdatedLock) => return Err(PrepareError::OutdatedLock(lock)),
            }
            prepared.read.push(root.join(lock));
        }
        // The tool brings these too, but they may not have existed until now.
        prepared
            .read
            .extend(["registry", "git"].map(|part| home.join(part)));

        let packages = if self.open_ended {
            action.readable_packages(root)
        } else {
            action.packages.clone()
        };
        record.advance([root, place], action, &packages, &Units::in_folder(&target))?;
        record.save(&record_file)?;
        Ok(prepared)
    }

    fn workspace_folders<'a>(&self, action: &'a Action<'_>) -> BTreeSet<&'a str> {
        let folder = |manifest: &&'a str| manifest.rsplit_once('/').unwrap_or_default().0;
        let mut folders: BTreeSet<_> = action.workspaces.iter().map(folder).collect();
        if self.open_ended {
            folders.extend(action.folders_with("Cargo.lock"));
            folders.extend(action.folders_with("Cargo.toml").filter(|it| it.is_empty()));
        }
        folders
    }

    fn env(&self, action: &Action<'_>) -> Vec<(String, String)> {
        let text = |path: &Path| path.display().to_string();
        let mut env = vec![(FOLDER_VARIABLE, text(&self.path))];
        // Unless `PATH` names it, Cargo looks in its home first, and finds rustup's proxies.
        if let (Some(path), Some(home)) = (action.env.get("PATH"), action.env.get("CARGO_HOME")) {
            env.push(("PATH", format!("{path}:{home}/bin")));
        }
        // A step passes the same as options, so that its tests do not inherit them.
        if self.open_ended {
            let target = text(&target_in(&self.path));
            env.push(("CARGO_TARGET_DIR", target.clone()));
            env.push(("CARGO_BUILD_BUILD_DIR", target));
            env.push(("CARGO_NET_OFFLINE", "true".into()));
        }
        if self.open_ended || action.env.contains_key("RUSTC_WRAPPER") {
            env.push(("RUSTC_WRAPPER", text(&wrapper_in(&self.path))));
        }
        env.into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }

    /// Keeps this machine's paths out of artifacts. `RUSTFLAGS` could too, but would hide the
    /// project's own flags and put that path into the symbols' hashes.
    fn wrapper(&self, place: &Path, action: &Action<'_>) -> io::Result<String> {
        let quote = |word: &str| {
            shlex::try_quote(word)
                .map(String::from)
                .map_err(io::Error::other)
        };
        let own = action.env.get("RUSTC_WRAPPER").filter(|it| !it.is_empty());
        let own = own.map(|it| quote(it)).transpose()?.unwrap_or_default();
        let home = Path::new(action.env.get("CARGO_HOME").unwrap_or(&"~/.cargo"));
        // The last match wins, and the later folders may lie inside the first.
        let names = [
            (place, "."),
            (home, "~/.cargo"),
            (&target_in(&self.path), "target"),
        ];
        let remaps = names
            .map(|(path, name)| quote(&format!("--remap-path-prefix={}={name}", path.display())));
        let remaps = remaps
            .into_iter()
            .collect::<io::Result<Vec<_>>>()?
            .join(" ");
        // dash drops variables with names such as `CARGO_BIN_EXE_my-app`.
        let shell = if Path::new("/bin/bash").exists() {
            "bash"
        } else {
            "sh"
        };
        Ok(format!("#!/bin/{shell}\nexec {own} \"$@\" {remaps}\n"))
    }
}

pub(crate) fn target_in(folder: &Path) -> PathBuf {
    folder.join("target")
}

pub(crate) fn wrapper_in(folder: &Path) -> PathBuf {
    folder.join("rustc-wrapper")
}
