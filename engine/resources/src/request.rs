//! A request for boards, and the news of it that reaches the user.

use crate::locks::holder::Holder;
use crate::user::{Requester, User};
use graph_kdl::resources::{Lab, Need};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// The boards that one run needs, all at once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BoardRequest {
    pub lock_folder: PathBuf,
    /// Where `reset` and `release` run.
    pub root: PathBuf,
    pub lab: Lab,
    pub asker: Requester,
    pub user: User,
    pub needs: Vec<Need>,
    /// For each need, the boards that suit it.
    pub boards: Vec<Vec<String>>,
    /// Boards to try last, because a run that is about to ask can use no other.
    pub reserved: Vec<String>,
    /// What runs has the caller's terminal, and may leave processes behind.
    pub on_terminal: bool,
    /// For a repair: takes a board that is out of use too, and runs no `reset`.
    pub as_is: bool,
}

/// News for the user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum BoardNotice {
    /// Sent when the wait begins, and again when the holders change.
    Waiting(Wait),
    Warning(String),
}

/// Why a request has to wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// The resources and pools that it asked for.
    pub names: Vec<String>,
    pub holders: Vec<Holder>,
    /// How many that want the same boards came earlier.
    pub ahead: usize,
}

/// Is told, from any thread, why a hold has ended before its holder is done.
pub(crate) type OnLoss = Arc<dyn Fn(String) + Send + Sync>;

impl BoardRequest {
    /// The resources and pools that it asks for.
    pub(crate) fn names(&self) -> Vec<String> {
        let needs = self.needs.iter();
        needs.map(|need| need.name.value.clone()).collect()
    }

    /// How long it may wait.
    pub(crate) fn patience(&self) -> Option<Duration> {
        self.needs.iter().filter_map(|need| need.wait).min()
    }

    /// `removed` has a line for each board that is out of use.
    pub(crate) fn nothing_left(&self, removed: &str) -> String {
        let asked = self.names().join(" and ");
        format!("no board is left for {asked}{removed}")
    }
}

impl Wait {
    pub(crate) fn gave_up_after(&self, patience: Duration) -> String {
        let patience = humantime::format_duration(patience);
        format!("gave up after {patience} of waiting for {self}")
    }
}

/// Such as `arm: a is held by //:flash (ci, pid 7) for 2m 5s, 1 ahead in the queue`.
impl std::fmt::Display for Wait {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let holders = self.holders.iter();
        let holders = holders.map(|holder| format!("{} is {holder}", holder.resource));
        let ahead = (self.ahead > 0).then(|| format!("{} ahead in the queue", self.ahead));
        let facts: Vec<_> = holders.chain(ahead).collect();
        let colon = if facts.is_empty() { "" } else { ": " };
        write!(f, "{}{colon}{}", self.names.join(" and "), facts.join(", "))
    }
}
