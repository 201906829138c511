//! `fetch` targets, which run inside `graph`.

use super::execute::Run;
use crate::Event;
use crate::error::Halt;
use graph_cache::Digest;
use graph_kdl::Fetch;
use graph_plan::{IngredientKind, Ingredients};
use graph_process::Slot;
use std::path::Path;
use std::time::{Duration, Instant};

const REPORT_EVERY: Duration = Duration::from_secs(1);

/// The address is no ingredient, so a new mirror downloads nothing.
pub(crate) fn fetch_ingredients(fetch: &Fetch) -> Ingredients<'static> {
    let name = graph_fetch::file_name(fetch);
    let mut ingredients = Ingredients::default();
    ingredients.add(
        IngredientKind::Setting,
        "hash",
        Digest::of_value(&("fetch 1", &fetch.checksum, fetch.unpack, name)),
    );
    ingredients
}

pub(super) fn run(run: &mut Run<'_, '_>, fetch: &Fetch, slot: &Slot) -> Result<(), Halt> {
    let (round, action) = (run.round, run.action.name(run.opened));
    let mut reported = Instant::now();
    let mut progress = |bytes: u64, total: Option<u64>| {
        if reported.elapsed() > REPORT_EVERY {
            reported = Instant::now();
            (round.sink)(&Event::Progress {
                action,
                bytes,
                total,
            });
        }
    };
    let out = Path::new(&run.action.out);
    let mut download = || {
        graph_fetch::fetch(
            fetch,
            round.root,
            out,
            slot.temp_dir(),
            &mut progress,
            &|| round.cancel.is_cancelled(),
        )
    };
    match run.timed(
        &|| vec![format!("(download {})", graph_fetch::file_name(fetch))],
        |_| download(),
    ) {
        Ok(()) => Ok(()),
        Err(_) if round.cancel.is_cancelled() => Err(Halt::Cancelled),
        Err(error) if error.is_surroundings() => Err(Halt::Surroundings(error.to_string())),
        Err(error) => Err(Halt::Failed(error.to_string())),
    }
}
