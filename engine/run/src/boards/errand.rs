//! One target's requests for boards, and the boards while it holds them.

use super::{Host, lock_folder, needs_of};
use crate::action::{Launch, Process};
use crate::error::Halt;
use crate::round::Round;
use crate::{ActionName, Cancel, Event, Sink};
use graph_kdl::Recipe;
use graph_kdl::resources::{Lab, Need, Resource};
use graph_resources::{
    Asker, Error, Guardian, History, LockFolder, Notice, Request, Series, Verdict,
};
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::time::Instant;

/// An action's needs, and the runs that they call for.
pub(crate) struct Errand<'a> {
    pub series: Vec<Series>,
    needs: Vec<Need>,
    host: &'a Host,
    action: ActionName<'a>,
    root: &'a Path,
    sink: Sink<'a>,
    cancel: &'a Cancel,
    stopped: &'a Cancel,
}

/// The boards of one run.
pub(crate) struct Held {
    pub guardian: Guardian,
    /// Each with the need that it serves.
    boards: Vec<(Need, Resource)>,
    /// The run's own folder under `{{out}}`, if the action makes several.
    pub folder: Option<String>,
}

impl Host {
    pub(super) fn series(&self, needs: &[Need], as_is: bool) -> Result<Vec<Series>, Error> {
        let history = match as_is {
            true => History::default(),
            false => lock_folder()?.history_for_caller(&self.lab),
        };
        self.chooser(&history).series(needs)
    }

    pub(super) fn request(
        &self,
        purpose: String,
        root: &Path,
        needs: &[Need],
        boards: Vec<Vec<String>>,
    ) -> Request {
        let suits =
            |resource: &&Resource| boards.iter().flatten().any(|name| *name == resource.name);
        Request {
            lock_folder: LockFolder::default_path(),
            root: root.to_owned(),
            lab: Lab {
                resources: self.lab.resources.iter().filter(suits).cloned().collect(),
                pools: self.lab.pools.clone(),
            },
            asker: Asker {
                purpose,
                user: self.user.name.clone(),
                pid: process::id(),
            },
            user: self.user.clone(),
            needs: needs.to_vec(),
            boards,
            spare: Vec::new(),
            on_terminal: false,
            as_is: false,
        }
    }
}

impl<'a> Errand<'a> {
    /// Fails at once if no board could serve it.
    pub(crate) fn new(
        round: &'a Round<'_>,
        host: &'a Host,
        recipe: &Recipe,
        action: ActionName<'a>,
    ) -> Result<Self, Halt> {
        let needs = needs_of(recipe);
        Ok(Self {
            series: host.series(&needs, false)?,
            needs,
            host,
            action,
            root: round.root,
            sink: round.sink,
            cancel: round.cancel,
            stopped: &round.stopped,
        })
    }

    /// Starts a guardian. It works even after `graph` has been replaced on disk.
    pub(crate) fn guardian() -> Command {
        let mut command = Command::new("/proc/self/exe");
        std::os::unix::process::CommandExt::arg0(&mut command, "graph").args(["internal", "guard"]);
        command
    }

    /// For the next run of a series.
    pub(crate) fn request(&self, series: &Series) -> Request {
        self.host.request(
            self.action.to_string(),
            self.root,
            &self.needs,
            series.boards.clone(),
        )
    }

    /// Waits for the boards, and takes the one that tells this run apart out of the series.
    pub(crate) fn acquire(
        &self,
        series: &mut Series,
        request: &Request,
        guardian: Command,
        checkout: Option<BorrowedFd>,
    ) -> Result<Held, Halt> {
        if self.stopped.is_cancelled() || self.cancel.is_cancelled() {
            return Err(Halt::Cancelled);
        }
        let notify = &mut |notice| self.notify(notice);
        let guardian = Guardian::acquire(
            guardian,
            request,
            checkout,
            self.cancel,
            self.stopped,
            notify,
        )?;
        let resources = guardian
            .boards()
            .iter()
            .filter_map(|name| self.host.lab.resource(name));
        let boards: Vec<_> = self.needs.iter().cloned().zip(resources.cloned()).collect();
        let folder = self.needs.iter().position(Need::fans_out).map(|index| {
            let (need, board) = &boards[index];
            series.boards[index].retain(|name| *name != board.name);
            match series.value.as_deref().filter(|_| need.count.is_none()) {
                Some(value) => folder_name(value),
                None => board.name.clone(),
            }
        });
        Ok(Held {
            guardian,
            boards,
            folder,
        })
    }

    /// Frees the boards, and says in a failure which they were.
    pub(crate) fn release<T>(&self, held: Held, result: Result<T, Halt>) -> Result<T, Halt> {
        let verdict = match &result {
            Ok(_) => Verdict::Passed,
            Err(Halt::Failed(_)) => Verdict::Failed,
            Err(_) => Verdict::Unknown,
        };
        let boards = held.guardian.boards().join(" and ");
        held.guardian
            .finish(verdict, &mut |notice| self.notify(notice));
        result.map_err(|halt| match halt {
            Halt::Failed(message) => Halt::Failed(format!("on {boards}, {message}")),
            other => other,
        })
    }

    fn notify(&self, notice: Notice) {
        match notice {
            Notice::Waiting(wait) => (self.sink)(&Event::Waiting {
                action: self.action,
                reason: &wait.to_string(),
            }),
            Notice::Warning(text) => (self.sink)(&Event::Warning(&text)),
        }
    }
}

impl Held {
    /// The value of `{{alias.attribute}}`.
    pub(crate) fn attribute(&self, alias: &str, attribute: &str) -> Option<String> {
        let (_, board) = self.boards.iter().find(|(need, _)| need.alias() == alias)?;
        board.attribute(attribute).map(str::to_owned)
    }
}

impl Launch {
    /// One of its processes, unconfined, as a guardian takes it.
    pub(crate) fn for_guardian(
        &self,
        process: &Process,
        deadline: Option<Instant>,
    ) -> graph_resources::Process {
        graph_resources::Process {
            program: process.path().to_owned(),
            args: process.args.clone(),
            env: self.env.clone(),
            cwd: self.cwd.clone(),
            stdin: process.stdin.as_ref().map(PathBuf::from),
            stdout: process.stdout.as_ref().map(PathBuf::from),
            confined: None,
            timeout: deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())),
        }
    }
}

/// Distinct values give distinct names, and none leaves its folder.
fn folder_name(value: &str) -> String {
    let escaped = value.replace('%', "%25").replace('/', "%2F");
    match &*escaped {
        "" | "." | ".." => format!("%{escaped}"),
        _ => escaped,
    }
}
