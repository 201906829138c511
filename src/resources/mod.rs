//! `graph resources`.

mod explain;
mod hold;
mod status;

use crate::failure::Failure;
use crate::render::remark;
use crate::root;
use graph_build::boards::BoardHost;
use graph_kdl::resources::{Lab, Resource};
use graph_kdl::{Diagnostic, Span};
use graph_resources::{BoardError, User, read_lab, set_disabled};
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct ResourcesArgs {
    #[command(subcommand)]
    command: Option<ResourcesCommand>,
    /// Print holders, queues and scores as one JSON document
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum ResourcesCommand {
    /// Hold boards for a command, or for a shell
    #[command(
        after_help = "Example:\n  graph resources hold board-phytiumpi -- picocom /dev/ttyUSB0"
    )]
    Hold(hold::HoldArgs),
    /// Keep new runs off a board
    #[command(
        after_help = "Example:\n  graph resources disable board-phytiumpi --reason 'new SD card'"
    )]
    Disable {
        name: String,
        /// Shown to those who ask for it
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Bring back a board that was disabled or set aside
    #[command(after_help = "Example:\n  graph resources enable board-phytiumpi")]
    Enable { name: String },
    /// Show how a target's boards are chosen
    #[command(after_help = "Example:\n  graph resources explain //board:compat")]
    Explain(crate::one_target::OneTarget),
}

pub(crate) fn main(args: &ResourcesArgs) -> Result<ExitCode, Failure> {
    match &args.command {
        None => status::print(&host()?, args.json)?,
        Some(ResourcesCommand::Hold(args)) => {
            let folder = std::env::current_dir()?;
            return hold::main(&host()?, folder, args);
        }
        Some(ResourcesCommand::Explain(args)) => return explain::main(args),
        Some(ResourcesCommand::Disable { name, reason }) => {
            let (board, user) = in_charge_of(name)?;
            let note = reason
                .iter()
                .fold(user, |user, reason| format!("{user}: {reason}"));
            set_disabled(&board, Some(note))?;
            remark(&format!("{name} is disabled"));
        }
        Some(ResourcesCommand::Enable { name }) => {
            set_disabled(&in_charge_of(name)?.0, None)?;
            remark(&format!("{name} is enabled"));
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The host's resources, and those of the workspace if there is one. Moves to its root.
fn host() -> Result<BoardHost, Failure> {
    let mut lab = Lab::default();
    if root::enter().is_ok() {
        let (planner, _) = root::planner_for(&[])?;
        let database = graph_build::open_database(&root::current()?);
        let workspace = planner.open(&database)?;
        // A board's hooks have the caller's variables.
        graph_process::Secrets::remember(&workspace.secret_variables(&Default::default()));
        lab = workspace.settings.lab;
    }
    let (lab, user) = (read_lab(&lab).map_err(Failure::Invalid)?, User::current());
    Ok(BoardHost { lab, user })
}

/// The resource and the user's name, if the resource exists and the user may have it.
fn in_charge_of(name: &str) -> Result<(Resource, String), Failure> {
    let BoardHost { lab, user } = host()?;
    let resource = lab.resource(name).ok_or_else(|| {
        Diagnostic::new(
            format!("this host has no resource `{name}`"),
            &Span::default(),
        )
        .help("`graph resources` lists them")
        .suggest(name, lab.resources.iter().map(|resource| &resource.name))
    })?;
    if !user.is_allowed(resource) {
        let allowed = resource.allow.join(", ");
        return Err(Failure::usage(
            format!("{name} is not open to {}", user.name),
            format!("ask one of: {allowed}"),
        ));
    }
    Ok((resource.clone(), user.name))
}

impl From<BoardError> for Failure {
    fn from(error: BoardError) -> Self {
        match error {
            BoardError::Request(message) => Diagnostic::new(message, &Span::default()).into(),
            error => Self::Infrastructure(error.to_string()),
        }
    }
}
