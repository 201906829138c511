//! What Cargo's own files say about one build, as named digests.

use crate::document::{digest, get};
use crate::{CargoWorkspace, CratePurpose};
use graph_cache::Digest;
use std::collections::BTreeMap;

/// A part of a crate's manifest that is a fact of its own.
#[derive(Clone, Copy)]
pub enum ManifestPart {
    /// All that it means, less the dev-dependencies.
    Meaning,
    DevDependencies,
    /// Its bytes, comments and all.
    Text,
    /// Those that a macro or a test is likely to read, where the whole text would be too much.
    Comments,
}

impl ManifestPart {
    pub const ALL: [Self; 4] = [
        Self::Meaning,
        Self::DevDependencies,
        Self::Text,
        Self::Comments,
    ];

    /// The name of the fact.
    pub fn of(self, manifest: &str) -> String {
        match self {
            Self::Meaning => manifest.to_owned(),
            Self::DevDependencies => format!("[dev-dependencies] in {manifest}"),
            Self::Text => format!("the text in {manifest}"),
            Self::Comments => format!("a comment in {manifest}"),
        }
    }
}

impl CargoWorkspace {
    /// All in `cargo_files` that can change the result of building `roots` together, sorted.
    /// Each name reads well before "changed".
    pub fn facts(&self, roots: &[usize], purpose: CratePurpose) -> Vec<(String, Digest)> {
        // Packages that are not compiled still count when they choose features for those that are.
        let mut roots = [roots, &self.unified].concat();
        if roots.iter().any(|&it| !self.crates[it].member) {
            roots.extend(self.members());
        }
        let dev = purpose == CratePurpose::Tests || self.unifies_dev;
        let reached = self.walk(&roots, if dev { CratePurpose::Tests } else { purpose });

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
                    CratePurpose::Tests
                } else {
                    CratePurpose::Library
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

        let lock_file = self.lock_file();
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

        if unresolved {
            // Cargo is yet to choose versions, and goes by what every package asks for.
            let all = self.locals.iter().flat_map(|it| &it.manifest.dependencies);
            let asked = all.filter(|it| it.folder.is_none());
            let asked = Vec::from_iter(asked.map(|it| (&it.package, &it.declaration)));
            let manifests = self.locals.iter().map(|it| &it.manifest.table);
            let oldest = manifests.filter_map(|it| get(it, &["package", "rust-version"]));
            let basis = digest(&(asked, Vec::from_iter(oldest)));
            facts.push((format!("what {lock_file} will hold"), basis));
        }
        for setting in &self.settings {
            let package = setting.package.as_deref();
            // A package that is not locked may be the standard library's, under `-Zbuild-std`.
            let is_unknown = |name| self.packages.iter().all(|it| it.name != name);
            if unresolved || package.is_none_or(|it| by_name.contains_key(it) || is_unknown(it)) {
                facts.push((setting.name.clone(), setting.digest));
            }
        }
        facts.sort();
        facts
    }

    /// The features that the packages beneath `roots` get when the whole workspace is built.
    pub fn features(&self, roots: &[usize], purpose: CratePurpose) -> Digest {
        let mut pending = self.walk(roots, purpose);
        let all = &self.features[usize::from(purpose == CratePurpose::Tests)];
        let (mut counted, mut digests) = (vec![false; self.packages.len()], Vec::new());
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut counted[index], true) {
                let (package, features) = (&self.packages[index], &all[index]);
                digests.push((&package.name, package.identity, features.digest));
                pending.extend(&features.influenced_by);
            }
        }
        digests.sort_unstable();
        Digest::of_value(&digests)
    }

    /// What a crate's own manifest says.
    pub fn own_facts(&self, index: usize, purpose: CratePurpose) -> Vec<(String, Digest)> {
        let own = &self.crates[index];
        let mut facts = vec![(ManifestPart::Meaning.of(&own.manifest), own.digest)];
        if purpose == CratePurpose::Tests {
            facts.push((
                ManifestPart::DevDependencies.of(&own.manifest),
                own.dev_digest,
            ));
        }
        facts
    }
}
