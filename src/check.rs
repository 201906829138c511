//! `graph check`: every mistake that can be known without running anything.

use crate::failure::Failure;
use crate::render::text::count;
use crate::{render, root};
use graph_build::boards::BoardHost;
use graph_kdl::resources::Lab;
use graph_kdl::{Diagnostic, Target};
use graph_plan::layout::package_file;
use graph_plan::{Disk, PlanError, Tree, Workspace, declared_packages, programs};
use std::collections::HashMap;
use std::env;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

#[derive(clap::Args)]
pub(crate) struct CheckArgs {
    /// Variables to check with
    #[arg(value_name = "NAME=value")]
    words: Vec<String>,
}

#[derive(Default)]
struct Problems {
    errors: Vec<PlanError>,
    /// What may be meant, or is true of this host alone.
    warnings: Vec<Diagnostic>,
    targets: usize,
}

pub(crate) fn main(args: &CheckArgs) -> Result<ExitCode, Failure> {
    root::enter()?;
    let (planner, patterns) = root::planner_for(&args.words)?;
    if !patterns.is_empty() {
        let help = "leave out the pattern, or try `graph build -n` with it";
        return Err(Failure::usage("`graph check` checks every target", help));
    }
    let mut problems = match root::inspect(planner, |workspace| Ok(examine(workspace))) {
        Err(Failure::Invalid(mistakes)) => without_settings(mistakes)?,
        problems => problems?,
    };
    problems
        .warnings
        .sort_by_key(|it| (it.span.file.clone(), it.span.start, it.message.clone()));
    problems.warnings.dedup();
    let mistakes = match PlanError::collect(problems.errors.into_iter().map(Err::<(), _>)) {
        Ok(_) => Vec::new(),
        Err(PlanError::Invalid(mistakes)) => mistakes,
        Err(error) => return Err(error.into()),
    };
    let mut summary = match mistakes.len() {
        0 => format!("{}, no errors", count(problems.targets, "target")),
        errors => count(errors, "error"),
    };
    if !problems.warnings.is_empty() {
        render::warnings(&problems.warnings);
        render::remark("");
        summary += &format!(", {}", count(problems.warnings.len(), "warning"));
    }
    if mistakes.is_empty() {
        render::remark(&summary);
        return Ok(ExitCode::SUCCESS);
    }
    let failure = Failure::Invalid(mistakes);
    failure.annotate();
    let code = failure.report();
    render::remark(&format!("\n{summary}"));
    Ok(code)
}

fn examine(workspace: &Workspace<'_>) -> Problems {
    let checked = workspace.check();
    let mut problems = Problems {
        errors: checked.errors,
        warnings: checked.warnings,
        targets: checked.targets.len(),
    };
    problems
        .errors
        .extend(graph_affected::check_rules(workspace).err());
    problems.warnings.extend(absent_tools(&checked.targets));
    for target in &checked.targets {
        if let graph_kdl::Body::Console(session) = &target.recipe.body {
            let read = |path: &str| Disk::new(root::current().ok()?).read(path).ok()?;
            (problems.warnings).extend(graph_console::run_file_warnings(session, read));
        }
    }
    match BoardHost::open(&workspace.settings.lab) {
        Ok(host) => problems
            .warnings
            .extend(absent_resources(&checked.targets, &host.lab)),
        Err(mistakes) => problems.errors.push(mistakes.into()),
    }
    // The process is about to end, which frees many targets faster.
    std::mem::forget(checked.targets);
    problems
}

/// The other files mean nothing without the root's variables and templates, but have a syntax.
fn without_settings(mistakes: Vec<Diagnostic>) -> Result<Problems, Failure> {
    let (disk, mut errors) = (Disk::new(root::current()?), vec![mistakes.into()]);
    for file in declared_packages(&disk, "")?
        .iter()
        .map(|it| package_file(it))
    {
        let bytes = disk.read(&file)?.unwrap_or_default();
        errors.extend(graph_kdl::parse(&file, &bytes).err().map(PlanError::from));
    }
    errors.extend(BoardHost::open(&Lab::default()).err().map(PlanError::from));
    Ok(Problems {
        errors,
        ..Problems::default()
    })
}

/// The first mention of each program that this host lacks.
fn absent_tools(targets: &[Arc<Target>]) -> Vec<Diagnostic> {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut first = HashMap::new();
    for (program, span) in targets.iter().flat_map(|target| programs(&target.recipe)) {
        first.entry(program).or_insert(span);
    }
    first.retain(|program, _| match program.contains('/') {
        true => program.starts_with('/') && !Path::new(program).is_file(),
        false => graph_tools::search(program, &path.to_string_lossy()).is_none(),
    });
    let absent = first.into_iter().map(|(program, span)| {
        Diagnostic::new(format!("this host has no program `{program}`"), span)
            .help("the targets that use it cannot run here until it is installed")
    });
    absent.collect()
}

/// The first mention of each resource that this host lacks.
fn absent_resources(targets: &[Arc<Target>], lab: &Lab) -> Vec<Diagnostic> {
    let known = || (lab.resources.iter()).flat_map(|it| it.pools.iter().chain([&it.name]));
    let mut first = HashMap::new();
    for need in targets.iter().flat_map(|target| &target.recipe.needs) {
        first.entry(&need.name.value).or_insert(&need.name.span);
    }
    first.retain(|name, _| known().all(|known| known != *name));
    let absent = first.into_iter().map(|(name, span)| {
        Diagnostic::new(format!("this host has no resource or pool `{name}`"), span)
            .help("declare it in `graph.kdl`, or in the lab file of the hosts that have it")
            .suggest(name, known())
    });
    absent.collect()
}
