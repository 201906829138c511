//! The lasting target folder, and making it ready for an action.

use crate::action::Action;
use crate::fetch::FetchError;
use crate::layout::{FOLDER_VARIABLE, Layout, entries, text};
use crate::record::Record;
use crate::view::{View, changed_at};
use crate::{retention, wrapper};
use graph_cache::Digest;
use graph_crates::path::parent;
use graph_process::remove_tree;
use serde::Serialize;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

/// One checkout's lasting folder for one Cargo workspace. One action uses it at a time.
#[derive(Clone, Debug)]
pub struct Folder {
    state: PathBuf,
    layout: Layout,
    user: String,
    open_ended: bool,
}

/// What an action needs in order to use a [`Folder`].
#[derive(Debug, Default)]
pub struct Prepared {
    /// Replaces what the action has under these names. Not for the key.
    pub env: Vec<(String, String)>,
    /// What the sandbox has to let it read and execute.
    pub read: Vec<PathBuf>,
    /// What the sandbox has to let it change.
    pub write: Vec<PathBuf>,
    /// For the start of the action's log.
    pub warnings: String,
}

/// Why a [`Folder`] could not be made ready.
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
    /// The folder under the absolute `state` for the action `user`. Actions share one if they have
    /// the same `setting`, which has to hold their variables: no one can see those being read.
    /// It is `open_ended` if its actions' own programs start Cargo, and so may build anything.
    pub fn new(
        state: &Path,
        setting: &impl Serialize,
        user: &impl Serialize,
        open_ended: bool,
    ) -> Self {
        let short = |digest: Digest| digest.to_string()[..12].to_owned();
        let name = short(Digest::of_value(&(setting, open_ended)));
        Self {
            state: state.to_owned(),
            layout: Layout(state.join("cargo").join(name)),
            user: short(Digest::of_value(user)),
            open_ended,
        }
    }

    /// The file to hold locked from before [`Self::prepare`] until the action has ended.
    pub fn lock_file(&self) -> io::Result<File> {
        fs::create_dir_all(&self.layout.0)?;
        File::create(self.layout.lock())
    }

    /// Fetches what is missing, and removes what Cargo would wrongly take for fresh.
    /// The action will run in `place`: the root, or its private copy. `graph` is this program.
    pub fn prepare(
        &self,
        [root, place]: [&Path; 2],
        graph: &Path,
        action: &Action<'_>,
    ) -> Result<Prepared, PrepareError> {
        let layout = &self.layout;
        retention::claim(layout, &self.user)?;
        let mut record = self.open(place, action)?;
        if !fs::read_link(layout.graph()).is_ok_and(|linked| linked == graph) {
            remove_tree(&layout.graph())?;
            symlink(graph, layout.graph())?;
        }
        let mut prepared = Prepared {
            env: self.env(action),
            read: vec![layout.wrapper(), graph.to_owned()],
            write: vec![layout.target(), layout.traces()],
            warnings: String::new(),
        };
        prepared.write.iter().try_for_each(fs::create_dir_all)?;
        self.fetch(root, action, &mut record, &mut prepared)?;

        let view = View::of([root, place, &self.state], action, self.open_ended);
        record.advance(layout, action, view)?;
        record.save(layout)?;
        entries(&layout.traces()).try_for_each(fs::remove_file)?;
        Ok(prepared)
    }

    /// Empties the folder if its record cannot serve.
    fn open(&self, place: &Path, action: &Action<'_>) -> io::Result<Record> {
        let layout = &self.layout;
        let wrapper = wrapper::around_rustc(layout, place, action)?;
        if let Some(record) = Record::load(layout, &wrapper, action) {
            return Ok(record);
        }
        layout.clear()?;
        wrapper::install(&layout.wrapper(), &wrapper)?;
        Ok(Record::new(wrapper))
    }

    fn fetch(
        &self,
        root: &Path,
        action: &Action<'_>,
        record: &mut Record,
        prepared: &mut Prepared,
    ) -> Result<(), PrepareError> {
        let home = action.cargo_home();
        let manifests = BTreeSet::from_iter(action.folders_with("Cargo.toml")).into_iter();
        let manifests = manifests.flat_map(|it| root.join(it).join("Cargo.toml").metadata());
        let manifests = Digest::of_value(&Vec::from_iter(manifests.map(|it| changed_at(&it))));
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
        let downloads = ["registry", "git"].map(|part| home.join(part));
        prepared.read.extend(downloads);
        Ok(())
    }

    fn workspace_folders<'a>(&self, action: &'a Action<'_>) -> BTreeSet<&'a str> {
        let mut folders: BTreeSet<_> = action.workspaces.iter().map(|it| parent(it)).collect();
        if self.open_ended {
            folders.extend(action.folders_with("Cargo.lock"));
            folders.extend(action.folders_with("Cargo.toml").filter(|it| it.is_empty()));
        }
        folders
    }

    fn env(&self, action: &Action<'_>) -> Vec<(String, String)> {
        let mut env = vec![(FOLDER_VARIABLE, text(&self.layout.0))];
        // Unless `PATH` names it, Cargo looks in its home first, and finds rustup's proxies.
        if let (Some(path), Some(home)) = (action.env.get("PATH"), action.env.get("CARGO_HOME")) {
            env.push(("PATH", format!("{path}:{home}/bin")));
        }
        // A step passes the same as options, so that its tests do not inherit them.
        if self.open_ended {
            let target = text(&self.layout.target());
            env.push(("CARGO_TARGET_DIR", target.clone()));
            env.push(("CARGO_BUILD_BUILD_DIR", target));
            env.push(("CARGO_NET_OFFLINE", "true".into()));
        }
        if self.open_ended || action.env.contains_key("RUSTC_WRAPPER") {
            env.push(("RUSTC_WRAPPER", text(&self.layout.wrapper())));
        }
        env.into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }
}
