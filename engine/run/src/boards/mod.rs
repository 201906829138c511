//! Getting boards for a target or a person: the host's lab, the choice, and the guardian.

mod errand;
mod gate;
mod terminal;

pub(crate) use errand::{Errand, Held};
pub(crate) use terminal::attend;
pub use terminal::{Loan, hold};

use crate::error::Halt;
use crate::round::Round;
use gate::Gate;
use graph_kdl::resources::{Filter, Lab, Need};
use graph_kdl::{Diagnostic, Hole, Recipe, Span, Text};
use graph_plan::NodeId;
use graph_resources::{Chooser, Error, History, LockFolder, User, now};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, io};

/// The resources of this host and workspace, and the user who asks for them.
pub struct Host {
    pub lab: Lab,
    pub user: User,
}

/// What the actions of one round share. Nothing is read until one of them needs a resource.
#[derive(Default)]
pub(crate) struct Desk {
    host: OnceLock<Result<Host, Halt>>,
    /// The targets that only one board suits, with that board.
    picky: OnceLock<Vec<(NodeId, String)>>,
    pub gate: Gate,
}

impl Host {
    /// Reads the host's lab file, whose declarations go before the workspace's.
    pub fn open(workspace: &Lab) -> Result<Self, Vec<Diagnostic>> {
        let path = lab_file();
        let mut lab = match graph_plan::read_whole(&path) {
            Ok(bytes) => graph_kdl::parse_lab(&path.to_string_lossy(), &bytes)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Lab::default(),
            Err(error) => {
                let message = format!("cannot read `{}`: {error}", path.display());
                let mistake = Diagnostic::new(message, &Span::default());
                return Err(vec![mistake.help("$GRAPH_LAB names the host's lab file")]);
            }
        };
        lab.fill_from(workspace);
        let user = User::current();
        Ok(Self { lab, user })
    }

    pub fn chooser<'a>(&'a self, history: &'a History) -> Chooser<'a> {
        Chooser {
            lab: &self.lab,
            user: &self.user,
            history,
            now: now(),
        }
    }
}

impl Desk {
    pub(crate) fn host(&self, round: &Round<'_>) -> Result<&Host, Halt> {
        let open = || {
            Host::open(&round.workspace.settings.lab).map_err(|mistakes| {
                let (path, first) = (lab_file(), &mistakes[0]);
                Halt::Surroundings(format!(
                    "the lab file `{}` is wrong: {first}; `graph resources` shows the place",
                    path.display()
                ))
            })
        };
        self.host.get_or_init(open).as_ref().map_err(Clone::clone)
    }

    /// The boards that unfinished targets of this build cannot do without. They may not have
    /// reached the host's queue yet.
    pub(crate) fn spare(&self, round: &Round<'_>, host: &Host) -> Vec<String> {
        let is_unfinished = |node: NodeId| round.node(node).status.is_none();
        let picky = self.picky.get_or_init(|| {
            let (blank, mut picky) = (History::default(), Vec::new());
            for node in round.plan.ids().filter(|&node| is_unfinished(node)) {
                let series = host
                    .chooser(&blank)
                    .series(&needs_of(&round.plan[node].target().recipe));
                let wants = series
                    .into_iter()
                    .flatten()
                    .flat_map(|series| series.boards);
                let only = wants.filter(|boards| boards.len() == 1).flatten();
                picky.extend(only.map(|board| (node, board)));
            }
            picky
        });
        let unfinished = picky.iter().filter(|(node, _)| is_unfinished(*node));
        let boards = unfinished.map(|(_, board)| board.clone());
        Vec::from_iter(std::collections::BTreeSet::from_iter(boards))
    }
}

/// A target's needs, narrowed to the boards that have every attribute that it uses.
pub fn needs_of(recipe: &Recipe) -> Vec<Need> {
    let mut needs = recipe.needs.clone();
    for hole in recipe.texts().into_iter().flat_map(Text::holes) {
        if let Hole::Board { alias, attribute } = hole
            && let Some(need) = needs.iter_mut().find(|need| need.alias() == alias)
            && !need.filters.contains(&Filter::has(attribute))
        {
            need.filters.insert(0, Filter::has(attribute));
        }
    }
    needs
}

/// The host's lock folder.
pub fn lock_folder() -> io::Result<LockFolder> {
    LockFolder::open(&LockFolder::default_path())
}

fn lab_file() -> PathBuf {
    let variable = |name| {
        env::var_os(name)
            .filter(|it| !it.is_empty())
            .map(PathBuf::from)
    };
    variable("GRAPH_LAB").unwrap_or_else(|| {
        let config = variable("XDG_CONFIG_HOME").or_else(|| Some(env::home_dir()?.join(".config")));
        config.unwrap_or_default().join("graph/lab.kdl")
    })
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        match error {
            Error::Cancelled => Self::Cancelled,
            // Which boards there are is a fact of the host.
            Error::Request(message) | Error::Surroundings(message) => Self::Surroundings(message),
        }
    }
}
