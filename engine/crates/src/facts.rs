//! What Cargo's own files say about one build, as named digests.

use crate::{Purpose, Workspace, path};
use graph_cache::Digest;
use std::collections::BTreeMap;

impl Workspace {
    /// All in `cargo_files` that can change the result of building `roots` together, sorted.
    /// Each name reads well before "changed".
    pub fn facts(&self, roots: &[usize], purpose: Purpose) -> Vec<(String, Digest)> {
        // Packages that are not compiled still count when they choose features for those that are.
        let roots = [roots, &self.unified].concat();
        let dev = purpose == Purpose::Tests || self.unifies_dev;
        let reached = self.walk(&roots, if dev { Purpose::Tests } else { purpose });

        let mut by_name = BTreeMap::<&str, Vec<usize>>::new();
        for &index in &reached {
            let name = &self.packages[index].name;
            by_name.entry(name).or_default().push(index);
        }
        let unresolved = by_name.remove("").is_some();

        let mut facts = Vec::new();
        for &index in reached.iter().filter(|&&index| index < self.crates.len()) {
            let tested = dev && roots.contains(&index);
            facts.extend(self.own_facts(
                index,
                if tested {
                    Purpose::Tests
                } else {
                    Purpose::Library
                },
            ));
        }

        // With several versions of a package in one build, it matters who uses which.
        let mut uses = vec![Vec::new(); self.packages.len()];
        let mut has_rival = vec![false; self.packages.len()];
        for &index in by_name
            .values()
            .filter(|versions| versions.len() > 1)
            .flatten()
        {
            has_rival[index] = true;
        }
        for &index in &reached {
            let user = &self.packages[index];
            for used in self
                .edges(index, dev && roots.contains(&index))
                .filter(|&used| has_rival[used])
            {
                uses[used].push((self.packages[used].identity, &user.name, user.identity));
            }
        }

        let lock_file = path::join(path::parent(&self.manifest), "Cargo.lock");
        for (name, versions) in &by_name {
            let digest = match versions[..] {
                _ if versions.iter().all(|&index| index < self.crates.len()) => continue,
                [only] => self.packages[only].identity,
                _ => {
                    let mut uses: Vec<_> =
                        versions.iter().flat_map(|&index| &uses[index]).collect();
                    uses.sort();
                    Digest::of_value(&uses)
                }
            };
            facts.push(([name, " in ", &lock_file].concat(), digest));
        }

        for setting in &self.settings {
            let package = setting.package.as_deref();
            if unresolved || package.is_none_or(|name| by_name.contains_key(name)) {
                facts.push((setting.name.clone(), setting.digest));
            }
        }
        facts.sort();
        facts
    }

    /// What a crate's own manifest says.
    pub fn own_facts(&self, index: usize, purpose: Purpose) -> Vec<(String, Digest)> {
        let own = &self.crates[index];
        let mut facts = vec![(own.manifest.clone(), own.digest)];
        if purpose == Purpose::Tests {
            facts.push((
                format!("[dev-dependencies] in {}", own.manifest),
                own.dev_digest,
            ));
        }
        facts
    }
}
