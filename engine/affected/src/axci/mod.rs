//! The rules file of axci, decided file by file on this crate graph.

mod file;

use crate::{Affected, Reason};
use graph_crates::path::join;
use graph_plan::{CrateFolder, PlanError, test_of};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};

type OtherKeys = BTreeMap<String, serde::de::IgnoredAny>;

/// The content of a rules file.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AxciRules {
    non_code: NonCode,
    run_all_patterns: Vec<String>,
    run_all_exclude_patterns: Vec<String>,
    run_all_crates: Vec<String>,
    selection_rules: Vec<AxciRule>,
    crate_rules: Vec<AxciRule>,
    crate_path_rules: Vec<AxciRule>,
    target_order: Vec<String>,
    #[serde(flatten)]
    others: OtherKeys,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NonCode {
    dirs: Vec<String>,
    exts: Vec<String>,
    files: Vec<String>,
    #[serde(flatten)]
    others: OtherKeys,
}

#[derive(Deserialize)]
struct AxciRule {
    #[serde(default)]
    id: String,
    #[serde(default, alias = "path_patterns")]
    patterns: Vec<String>,
    #[serde(default)]
    crates: Vec<String>,
    #[serde(default)]
    direct_only: bool,
    targets: Vec<String>,
    #[serde(flatten)]
    others: OtherKeys,
}

/// What one changed file does to the crates.
#[derive(Default)]
struct CrateImpact<'a> {
    owners: BTreeSet<&'a str>,
    affected: BTreeSet<&'a str>,
    /// A source names it, so it is code whatever its name.
    is_included: bool,
}

impl AxciRules {
    /// The selected keys, in the file's order.
    pub fn select(&self, affected: &Affected) -> Result<Vec<(String, Reason)>, PlanError> {
        affected.crates()?;
        if let (None, Some(why)) = (affected.base(), &affected.comparison.everything) {
            let all = self.target_order.iter();
            return Ok(all.map(|key| (key.clone(), vec![why.clone()])).collect());
        }
        let mut selected = BTreeMap::<&str, Reason>::new();
        for path in affected.changed_paths() {
            for (why, targets) in self.decide(path, &reach(affected, path), affected) {
                for target in targets {
                    selected
                        .entry(target)
                        .or_insert_with(|| vec![format!("{path} changed"), why.clone()]);
                }
            }
        }
        Ok(self
            .target_order
            .iter()
            .filter_map(|key| Some((key.clone(), selected.remove(key.as_str())?)))
            .collect())
    }

    fn decide(
        &self,
        path: &str,
        reach: &CrateImpact<'_>,
        affected: &Affected,
    ) -> Vec<(String, &[String])> {
        let everything = |why: &str| vec![(why.to_owned(), &self.target_order[..])];
        let names = |crates: &[String], among: &BTreeSet<&str>| {
            crates.iter().any(|name| among.contains(name.as_str()))
        };
        if self.non_code.holds(path) && !reach.is_included {
            return Vec::new();
        } else if let Some(why) = &affected.comparison.everything {
            return everything(why);
        } else if any_matches(&self.run_all_patterns, path)
            && !any_matches(&self.run_all_exclude_patterns, path)
        {
            return everything("run_all_patterns");
        } else if names(&self.run_all_crates, &reach.owners) {
            return everything("run_all_crates");
        }
        let by_path = self
            .selection_rules
            .iter()
            .filter(|rule| any_matches(&rule.patterns, path));
        let by_crate = self.crate_rules.iter().filter(|rule| {
            names(
                &rule.crates,
                if rule.direct_only {
                    &reach.owners
                } else {
                    &reach.affected
                },
            )
        });
        let by_both = self
            .crate_path_rules
            .iter()
            .filter(|rule| names(&rule.crates, &reach.owners) && any_matches(&rule.patterns, path));
        let matched: Vec<_> = by_path
            .chain(by_crate)
            .chain(by_both)
            .map(|rule| (format!("rule {}", rule.id), &rule.targets[..]))
            .collect();
        if matched.is_empty() {
            everything("no rule matches it")
        } else {
            matched
        }
    }
}

impl NonCode {
    fn holds(&self, path: &str) -> bool {
        self.dirs.iter().any(|dir| path.starts_with(dir))
            || self.exts.iter().any(|ext| path.ends_with(ext))
            || self.files.iter().any(|file| file == path)
    }
}

fn reach<'a>(affected: &'a Affected, path: &str) -> CrateImpact<'a> {
    let mut reach = CrateImpact::default();
    let lists = |files: &[String]| {
        files
            .binary_search_by(|file| file.as_str().cmp(path))
            .is_ok()
    };
    // The root manifest speaks for every crate, and not just for the root package.
    let is_manifest = |own: &CrateFolder| {
        path.ends_with("Cargo.toml")
            && path != own.manifest
            && path == join(&own.folder, "Cargo.toml")
    };
    for member in &affected.comparison.declared.members.names {
        let label = test_of(member).label.to_string();
        let trees = affected
            .node(&label)
            .map(|node| &node.crates)
            .into_iter()
            .chain(affected.comparison.crates_before.get(&label));
        for crates in trees {
            for (position, own) in crates
                .iter()
                .enumerate()
                .filter(|(_, own)| lists(&own.files) || is_manifest(own))
            {
                reach.owners.insert(&own.name);
                reach.is_included |= lists(&own.named);
                let users = std::iter::successors(Some(position), |&at| crates[at].user);
                reach
                    .affected
                    .extend(users.map(|at| crates[at].name.as_str()));
            }
        }
    }
    reach
}

fn any_matches(patterns: &[String], path: &str) -> bool {
    patterns.iter().any(|pattern| matches(pattern, path))
}

/// Only `*` is special, and it crosses `/`.
fn matches(pattern: &str, path: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(rest) = pieces.next().and_then(|first| path.strip_prefix(first)) else {
        return false;
    };
    let Some(last) = pieces.next_back() else {
        return rest.is_empty();
    };
    pieces
        .try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))
        .is_some_and(|rest| rest.ends_with(last))
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn only_a_star_is_special() {
        assert!(matches("configs/*arm*", "configs/vms/[arm].toml"));
        assert!(matches("a[1]?.rs", "a[1]?.rs"));
        assert!(!matches("Cargo.toml", "a/Cargo.toml"));
        assert!(!matches("ab*ba", "aba"));
    }
}
