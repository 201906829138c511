//! The resources of this host and workspace, and requests for them.

use graph_kdl::Diagnostic;
use graph_kdl::resources::{Lab, Need, Resource};
use graph_resources::{
    BoardError, BoardHistory, BoardRequest, Chooser, LockFolder, Requester, RunSeries, User, now,
    read_lab,
};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Command};

/// The resources of this host and workspace, and the user who asks for them.
pub struct BoardHost {
    pub lab: Lab,
    pub user: User,
}

impl BoardHost {
    /// Reads the host's lab file, whose declarations go before the workspace's.
    pub fn open(workspace: &Lab) -> Result<Self, Vec<Diagnostic>> {
        Ok(Self {
            lab: read_lab(workspace)?,
            user: User::current(),
        })
    }

    pub fn chooser<'a>(&'a self, history: &'a BoardHistory) -> Chooser<'a> {
        Chooser {
            lab: &self.lab,
            user: &self.user,
            history,
            now: now(),
        }
    }

    pub(crate) fn series(&self, needs: &[Need], as_is: bool) -> Result<Vec<RunSeries>, BoardError> {
        let history = match as_is {
            true => BoardHistory::default(),
            false => LockFolder::open(&LockFolder::default_path())?.history_for_caller(&self.lab),
        };
        self.chooser(&history).series(needs)
    }

    pub(crate) fn request(
        &self,
        purpose: String,
        root: &Path,
        needs: &[Need],
        boards: Vec<Vec<String>>,
    ) -> BoardRequest {
        let suits =
            |resource: &&Resource| boards.iter().flatten().any(|name| *name == resource.name);
        BoardRequest {
            lock_folder: LockFolder::default_path(),
            root: root.to_owned(),
            lab: Lab {
                resources: self.lab.resources.iter().filter(suits).cloned().collect(),
                pools: self.lab.pools.clone(),
            },
            asker: Requester {
                purpose,
                user: self.user.name.clone(),
                pid: process::id(),
            },
            user: self.user.clone(),
            needs: needs.to_vec(),
            boards,
            reserved: Vec::new(),
            on_terminal: false,
            as_is: false,
        }
    }
}

/// Starts a supervisor. It works even after `graph` has been replaced on disk.
pub(crate) fn supervisor() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("graph").args(["internal", "boards"]);
    graph_process::Secrets::pass_on(&mut command);
    command
}
