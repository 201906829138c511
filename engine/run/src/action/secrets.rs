//! Keeping the values of `secret-env` out of logs and out of the cache.

use crate::receipt::Made;
use crate::round::Round;
use crate::target::Opened;
use graph_cache::store::Content;
use memchr::memmem;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
use std::env;
use std::fs::File;
use std::io::{self, Read};

const MASK: &[u8] = b"***";

/// The targets whose outputs hold a secret, with their secrets' names. Such a target runs in every
/// build, so the values are still the caller's.
#[derive(Default)]
pub(crate) struct Spills(Mutex<FxHashMap<String, FxHashSet<String>>>);

#[derive(Default)]
pub(super) struct Secrets {
    /// Names and values, the longest value first.
    values: Vec<(String, Vec<u8>)>,
    /// The end of the output so far, which may be the start of a value.
    held: Vec<u8>,
}

impl Secrets {
    /// A target's own, and those that the outputs of its dependencies hold.
    pub(super) fn of(round: &Round<'_>, opened: &Opened<'_>) -> Self {
        let (plan, spills) = (round.plan, round.spills.0.lock());
        let deps = plan.deps(opened.node).iter().filter(|_| !spills.is_empty());
        let members = deps.flat_map(|&dep| plan.members(dep));
        let inherited = members.filter_map(|member| spills.get(plan[member].label));
        let names = opened
            .target
            .recipe
            .secret_env
            .iter()
            .chain(inherited.flatten());
        Self::new(names.filter_map(|name| Some((name.clone(), env::var(name).ok()?))))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Makes them secrets of whatever reads this target's outputs.
    pub(super) fn spill(&self, spills: &Spills, label: &str) {
        let names = self.values.iter().map(|(name, _)| name.clone());
        spills.0.lock().insert(label.to_owned(), names.collect());
    }

    pub(super) fn new(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut values = Vec::new();
        for (name, value) in variables {
            // A terminal or a tool may change the ends of lines, so each line is a secret too.
            let pieces = value
                .lines()
                .map(str::trim)
                .filter(|line| line.len() >= 8)
                .chain([value.trim()]);
            values.extend(
                pieces
                    .filter(|piece| !piece.is_empty())
                    .map(|piece| (name.clone(), piece.as_bytes().to_vec())),
            );
        }
        values.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        Self {
            values,
            held: Vec::new(),
        }
    }

    /// The next piece of the output, masked. Unless it is the `last`, its end may be held back.
    pub(super) fn mask<'b>(&mut self, bytes: &'b [u8], last: bool) -> Cow<'b, [u8]> {
        if self.values.is_empty() {
            return bytes.into();
        }
        let text = [&self.held, bytes].concat();
        let (mut masked, mut rest) = (Vec::with_capacity(text.len()), &text[..]);
        while let Some((&first, after_first)) = rest.split_first() {
            let mut values = self
                .values
                .iter()
                .map(|(_, value)| value)
                .filter(|value| value[0] == first);
            match values.find(|value| rest.starts_with(value) || !last && value.starts_with(rest)) {
                Some(value) if value.len() > rest.len() => break,
                Some(value) => {
                    masked.extend(MASK);
                    rest = &rest[value.len()..];
                }
                None => {
                    masked.push(first);
                    rest = after_first;
                }
            }
        }
        self.held = rest.to_vec();
        masked.into()
    }

    /// The name of a secret that an output holds, and that output's path.
    pub(super) fn found_in<'s>(
        &'s self,
        outputs: &'s [Made],
    ) -> io::Result<Option<(&'s str, &'s str)>> {
        let Some((_, longest)) = self.values.first() else {
            return Ok(None);
        };
        let within = |bytes: &[u8]| {
            self.values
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
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_wherever_the_output_is_cut() {
        let text = b"a hunter2, a hunter22 and a hunt";
        for size in 1..text.len() {
            let mut secrets = Secrets::new([
                ("A".into(), "hunter2".into()),
                ("B".into(), "hunter22".into()),
            ]);
            let mut masked: Vec<u8> = text
                .chunks(size)
                .flat_map(|piece| secrets.mask(piece, false).into_owned())
                .collect();
            masked.extend(&*secrets.mask(&[], true));
            assert_eq!(masked, b"a ***, a *** and a hunt");
        }
    }
}
