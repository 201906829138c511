//! `graph shell` and `graph run --gdb`: a person in an action's place.

use crate::build;
use crate::failure::Failure;
use crate::one_target::OneTarget;
use graph_build::Visit;
use graph_kdl::console::Device;
use graph_kdl::{Body, Kind};
use graph_plan::{Head, Purpose};
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

#[derive(clap::Args)]
pub(crate) struct ShellArgs {
    #[command(flatten)]
    target: OneTarget,
    #[command(flatten)]
    options: build::Options,
    /// A program and its arguments, to run instead of a shell
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
}

pub(crate) fn main(args: &ShellArgs) -> Result<ExitCode, Failure> {
    visit(
        &args.target,
        &args.options,
        Visit::Shell(args.command.clone()),
    )
}

/// Builds the target's dependencies, and ends as the visit does.
pub(crate) fn visit(
    target: &OneTarget,
    options: &build::Options,
    visit: Visit,
) -> Result<ExitCode, Failure> {
    let mut entered = target.enter()?;
    let mut request = options.request(entered.patterns, Purpose::Any);
    request.visit = Some(visit.clone());
    // A target that does not suit is dropped before anything is built for it.
    let refused = Arc::new(OnceLock::new());
    request.filters.push(Box::new({
        let refused = refused.clone();
        move |plan| {
            let node = plan.requested[0];
            let refusal = refusal(&plan[node], &visit).map(|why| refused.set(why));
            Vec::from_iter(refusal.is_none().then_some(node))
        }
    }));
    let (screen, planner) = (
        options.screen(&target.words, &[], false),
        &mut entered.planner,
    );
    let outcome = build::once_on_screen(planner, &request, &screen, &|_| {})?;
    if let Some((message, help)) = refused.get() {
        return Err(Failure::usage(message, *help));
    }
    Ok(outcome.visit.map_or_else(
        || {
            screen.conclude(&outcome, &request);
            build::exit_code(&outcome)
        },
        ExitCode::from,
    ))
}

/// What is wrong, and the cure.
fn refusal(head: &Head<'_>, visit: &Visit) -> Option<(String, &'static str)> {
    let (label, kind) = (head.label, head.kind);
    let has_guest = || match head.target().recipe.body {
        Body::Console(session) => {
            (session.consoles.iter()).any(|it| matches!(it.device, Device::Qemu(_)))
        }
        _ => false,
    };
    match visit {
        Visit::Shell(_) if matches!(kind, Kind::Group | Kind::Fetch) => Some((
            format!("{label} is a {kind}, which runs no command"),
            "name a build, a test or a task",
        )),
        Visit::Gdb if !has_guest() => Some((
            format!("{label} has no `qemu` guest to debug"),
            "to debug a program, start gdb in `graph shell LABEL`",
        )),
        _ => None,
    }
}
