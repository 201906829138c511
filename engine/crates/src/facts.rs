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
        for (index, own) in (reached.iter()).filter_map(|&i| Some((i, self.crates.get(i)?))) {
            facts.push((own.manifest.clone(), own.digest));
            if dev && roots.contains(&index) {
                let name = format!("[dev-dependencies] in {}", own.manifest);
                facts.push((name, own.dev_digest));
            }
        }

        let lock_file = path::join(path::parent(&self.manifest), "Cargo.lock");
        for (name, versions) in &by_name {
            if versions.iter().all(|&index| index < self.crates.len()) {
                continue;
            }
            let mut choices: Vec<_> = (versions.iter())
                .map(|&index| (self.packages[index].identity, None))
                .collect();
            if versions.len() > 1 {
                // With several versions in one build, it matters who uses which.
                for &user in &reached {
                    let used = self.edges(user, dev && roots.contains(&user));
                    let user = &self.packages[user];
                    choices.extend(used.filter(|used| versions.contains(used)).map(|used| {
                        (
                            self.packages[used].identity,
                            Some((&user.name, &user.version)),
                        )
                    }));
                }
            }
            choices.sort();
            facts.push((format!("{name} in {lock_file}"), Digest::of_value(&choices)));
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
}
