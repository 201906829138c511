//! Secrets that actions spill into their outputs, which keeps those out of the cache.

use crate::receipt::Made;
use crate::target::Opened;
use graph_cache::store::Content;
use graph_plan::Plan;
use graph_process::Secrets;
use memchr::memmem;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use std::fs::File;
use std::io::{self, Read};

/// The targets whose outputs hold a secret, with their secrets' names. Such a target runs in every
/// build, so the values are still the caller's.
#[derive(Default)]
pub(crate) struct Spills(Mutex<FxHashMap<String, FxHashSet<String>>>);

impl Spills {
    /// A target's own, and those that the outputs of its dependencies hold.
    pub(super) fn secrets_of(&self, plan: &Plan<'_>, opened: &Opened<'_>) -> Secrets {
        let spills = self.0.lock();
        let deps = plan.deps(opened.node).iter().filter(|_| !spills.is_empty());
        let members = deps.flat_map(|&dep| plan.members(dep));
        let inherited = members.filter_map(|member| spills.get(plan[member].label));
        let names = opened
            .target
            .recipe
            .secret_env
            .iter()
            .chain(inherited.flatten());
        Secrets::named(names)
    }

    /// Makes them secrets of whatever reads this target's outputs.
    pub(super) fn add(&self, label: &str, secrets: &Secrets) {
        let names = secrets.values().iter().map(|(name, _)| name.clone());
        self.0.lock().insert(label.to_owned(), names.collect());
    }
}

/// The name of a secret that an output holds, and that output's path.
pub(super) fn found_in<'s>(
    secrets: &'s Secrets,
    outputs: &'s [Made],
) -> io::Result<Option<(&'s str, &'s str)>> {
    let Some((_, longest)) = secrets.values().first() else {
        return Ok(None);
    };
    let within = |bytes: &[u8]| {
        secrets
            .values()
            .iter()
            .find(|(_, value)| memmem::find(bytes, value).is_some())
    };
    for made in outputs {
        let mut window = made.path.as_bytes().to_vec();
        let mut file = match &made.content {
            Content::File { .. } => Some(File::open(&made.path)?),
            Content::Symlink { target } => {
                window.extend(target.as_bytes());
                None
            }
            Content::Folder => None,
        };
        loop {
            if let Some((name, _)) = within(&window) {
                return Ok(Some((name, &made.path)));
            }
            window.drain(..window.len().saturating_sub(longest.len()));
            if file
                .as_mut()
                .map_or(Ok(0), |file| file.take(1 << 20).read_to_end(&mut window))?
                == 0
            {
                break;
            }
        }
    }
    Ok(None)
}
