//! The test targets whose programs can run in different shards.

use super::queries::{Build, test_programs};
use super::uses::{flags_of, of_step};
use crate::{Head, PlanError, Planner};
use graph_crates::{CratePurpose, Subcommand};
use graph_kdl::{Kind, Step};

/// With these, Cargo runs only some programs, or may run them through a runner of the user's.
const INDIVISIBLE: [&str; 8] = [
    "--lib",
    "--bin",
    "--test",
    "--example",
    "--bench",
    "--doc",
    "--no-run",
    "--config",
];

/// About how many programs a target runs, if it is one `cargo "test"` that can be divided.
pub(crate) fn count_test_programs(
    planner: &Planner,
    head: &Head<'_>,
) -> Result<Option<usize>, PlanError> {
    if head.kind != Kind::Test {
        return Ok(None);
    }
    let recipe = head.target().recipe;
    let [Step::Cargo(step)] = recipe.steps() else {
        return Ok(None);
    };
    let forbids =
        |flag: &String| flag != "--tests" && INDIVISIBLE.iter().any(|it| flag.starts_with(it));
    if Subcommand::of(&step.subcommand) != Subcommand::Test
        || recipe.each.is_some()
        || !recipe.needs.is_empty()
        || !recipe.outputs.is_empty()
        || flags_of(step).iter().any(forbids)
    {
        return Ok(None);
    }
    let db = planner.database();
    // A mistake is reported by the shard that plans the target's sources.
    let Some(used) = of_step(&db, step)
        .ok()
        .filter(|it| !it.workspace.has_runner)
    else {
        return Ok(None);
    };
    let manifest = used.workspace.manifest.as_str();
    let count = test_programs(
        &db,
        Build::new(&db, manifest, used.roots, CratePurpose::Tests),
    );
    Ok(Some(count.clone()?.max(1)))
}
