//! The boards of one run, while it holds them.

use graph_action::{ActionError, ErrorContext};
use graph_exec::Board;
use graph_kdl::resources::Need;
use graph_process::Cancel;
use graph_resources::{RunSeries, Supervisor};
use std::path::Path;

pub(crate) struct Held {
    pub supervisor: Supervisor,
    /// The alias of each need, in the order of the boards.
    aliases: Vec<String>,
    /// The run's own folder under `{{out}}`, if the action makes several.
    pub folder: Option<String>,
}

impl Held {
    /// Takes the board that tells this run apart out of the series.
    pub(crate) fn new(supervisor: Supervisor, needs: &[Need], series: &mut RunSeries) -> Self {
        let folder = needs.iter().position(Need::fans_out).map(|index| {
            let board = supervisor.boards()[index];
            series.boards[index].retain(|name| name != board);
            match series
                .value
                .as_deref()
                .filter(|_| needs[index].count.is_none())
            {
                Some(value) => folder_name(value),
                None => board.to_owned(),
            }
        });
        let aliases = needs.iter().map(|need| need.alias().to_owned()).collect();
        Self {
            supervisor,
            aliases,
            folder,
        }
    }

    /// The value of `{{alias.attribute}}`.
    pub(crate) fn attribute(&self, alias: &str, attribute: &str) -> Option<String> {
        let index = self.aliases.iter().position(|it| it == alias)?;
        self.supervisor.grant().boards[index]
            .attribute(attribute)
            .map(str::to_owned)
    }

    /// Lets `work` use the boards. Its signal is raised if the build is cancelled or they are lost.
    pub(crate) fn lend<T>(
        &self,
        root: &Path,
        work: impl FnOnce(&Board, &Cancel) -> T,
    ) -> Result<T, ActionError> {
        let grant = self.supervisor.grant();
        let paths = grant.boards.iter().flat_map(|board| &board.paths);
        let board = Board {
            trail: grant.trail.clone(),
            env: vec![grant.variable.clone()],
            paths: paths.map(|path| root.join(path)).collect(),
        };
        self.supervisor
            .watch(|cancel| work(&board, cancel))
            .cannot("watch the supervisor of its board")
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
