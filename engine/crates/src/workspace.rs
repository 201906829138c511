//! A loaded workspace, and the walk over its graph.

use crate::checks::{self, Doubts};
use crate::config::{CargoConfig, CargoSetting};
use crate::document::{ManifestError, TomlFile, get, text};
use crate::features::{self, FeatureRequest, Features, OptionalDependencies};
use crate::link::{ResolvedPackage, link};
use crate::lock::Lockfile;
use crate::members::{LocalPackage, ManifestFinder, workspace_list};
use crate::{FileTree, path};
use graph_cache::Digest;
use std::collections::BTreeSet;

/// What a crate is built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CratePurpose {
    /// As a dependency or a program.
    Library,
    /// Its dev-dependencies count too.
    Tests,
}

/// A package whose sources are on this file system.
#[derive(Debug, PartialEq)]
pub struct Crate {
    pub name: String,
    pub folder: String,
    pub manifest: String,
    pub member: bool,
    pub(crate) entries: Vec<String>,
    pub(crate) test_entries: Vec<String>,
    pub(crate) digest: Digest,
    pub(crate) dev_digest: Digest,
}

/// Crates are named by their index in `crates`.
#[derive(Debug, PartialEq)]
pub struct CargoWorkspace {
    /// The root manifest.
    pub manifest: String,
    /// It has a `[workspace]` table, and is not just a package.
    pub is_declared: bool,
    /// The members, and all that they reach by path or patch, sorted by folder.
    pub crates: Vec<Crate>,
    /// The files that Cargo reads to load the workspace. [`Self::facts`] holds their meaning.
    pub cargo_files: BTreeSet<String>,
    /// Folders of vendored packages, all of whose manifests Cargo reads.
    pub vendors: Vec<String>,
    /// Files that Cargo's configuration names, such as a linker script. They govern every crate.
    pub configured_files: BTreeSet<String>,
    /// Its configuration gives some platform a runner.
    pub has_runner: bool,
    default_members: Vec<usize>,
    /// In the order of `crates`.
    pub(crate) locals: Vec<LocalPackage>,
    pub(crate) packages: Vec<ResolvedPackage>,
    /// Its configuration says how far one member's features reach.
    pub sets_unification: bool,
    /// Of each package, when the whole workspace is built, and when it is tested.
    pub(crate) features: [Vec<Features>; 2],
    pub(crate) settings: Vec<CargoSetting>,
    /// Crates whose choice of features reaches into the build of any other.
    pub(crate) unified: Vec<usize>,
    /// Resolver 1: dev-dependencies choose features even when they are not built.
    pub(crate) unifies_dev: bool,
    /// Those that need no more than the manifests and the lock file.
    pub(crate) doubts: Doubts,
    /// Each by its place.
    pub(crate) mistakes: Vec<(String, Digest)>,
}

impl CargoWorkspace {
    /// Loads the workspace that `manifest` belongs to.
    pub fn load(files: &dyn FileTree, manifest: &str) -> Result<Self, ManifestError> {
        let mut finder = ManifestFinder::new(files);
        let own = finder.require(manifest)?;
        let root = finder.root_of(&own)?;
        let folder = path::parent(&root.path);
        let config = CargoConfig::read(files, &root)?;
        let patched = (config.patches.iter())
            .filter_map(|patch| patch.folder.as_deref())
            .chain(config.overrides.iter().map(String::as_str));
        let locals = finder.locals(&root, &Vec::from_iter(patched))?;
        let locals: Vec<LocalPackage> = locals.into_values().collect();
        let lock_file = lock_beside(&root.path);
        let lock = Lockfile::read(files, &lock_file)?;
        let mut packages = link(&locals, &lock, &config);
        // An edit to a vendored manifest may turn on features, as a new version may.
        for package in &mut packages[locals.len()..] {
            let places = (config.vendors.iter()).filter_map(|it| package.place_in(files, it));
            for text in
                Vec::from_iter(places.filter_map(|it| files.read(&path::join(&it, "Cargo.toml"))))
            {
                package.identity = Digest::of_value(&(package.identity, Digest::of(text)));
            }
        }

        let members = || (0..locals.len()).filter(|&index| locals[index].member);
        let root_package = members().find(|&index| locals[index].manifest.folder == folder);
        let unifies_dev = uses_first_resolver(&root, root_package.map(|index| &locals[index]));
        let default_members = if get(&root.table, &["workspace", "default-members"]).is_some() {
            let mut folders = Vec::new();
            for pattern in workspace_list(&root, "default-members") {
                folders.extend(finder.expand(&root, pattern)?);
            }
            let is_member = |it: &String| members().any(|at| locals[at].manifest.folder == *it);
            let others = folders.iter().filter(|it| !is_member(it));
            finder.false_members.extend(others.cloned());
            let listed = |&index: &usize| folders.contains(&locals[index].manifest.folder);
            members().filter(listed).collect()
        } else {
            root_package.map_or_else(|| members().collect(), |package| vec![package])
        };
        let unified = if config.unification.as_deref() == Some("workspace") {
            members().collect()
        } else {
            root_package.filter(|_| unifies_dev).into_iter().collect()
        };

        let mut doubts = std::mem::take(&mut finder.doubts);
        checks::root_doubts(&root, &mut doubts);
        (locals.iter()).for_each(|it| checks::manifest_doubts(&it.manifest, &mut doubts));
        checks::lock_doubts(&locals, &lock, &mut doubts);
        let of_member = |it| (format!("the member `{it}`"), Digest::default());
        let mut mistakes = Vec::from_iter(finder.false_members.iter().map(of_member));
        // A missing one is made.
        if lock.exists {
            for (name, culprits) in checks::lock_mistakes(&locals, &lock, &config) {
                let place = format!("{name} in {lock_file}");
                mistakes.push((place, Digest::of_value(&culprits)));
            }
        }

        let mut cargo_files = config.paths;
        cargo_files.extend(finder.paths().cloned());
        cargo_files.extend(lock.exists.then_some(lock_file));
        Ok(Self {
            manifest: root.path.clone(),
            is_declared: root.table.contains_key("workspace"),
            sets_unification: config.unification.is_some(),
            features: [unifies_dev, true].map(|dev| features::resolve(&locals, &packages, dev)),
            crates: locals.iter().map(Crate::from).collect(),
            locals,
            has_runner: config.has_runner,
            cargo_files,
            vendors: config.vendors,
            configured_files: config.named_files,
            default_members,
            packages,
            settings: config.settings,
            unified,
            unifies_dev,
            doubts,
            mistakes,
        })
    }

    /// It may not exist.
    pub(crate) fn lock_file(&self) -> String {
        lock_beside(&self.manifest)
    }

    /// The crates that are members, and not only reached by one.
    pub fn members(&self) -> impl Iterator<Item = usize> {
        (0..self.crates.len()).filter(|&index| self.crates[index].member)
    }

    /// The crate in `folder`.
    pub fn in_folder(&self, folder: &str) -> Option<usize> {
        self.crates
            .binary_search_by(|own| own.folder.as_str().cmp(folder))
            .ok()
    }

    /// The innermost crate whose folder holds `file`.
    pub fn owner(&self, file: &str) -> Option<usize> {
        path::ancestors(path::parent(file)).find_map(|folder| self.in_folder(folder))
    }

    /// What Cargo builds when it is given `manifest` and no package.
    pub fn default_members(&self, manifest: &str) -> Vec<usize> {
        match self.crates.iter().position(|own| own.manifest == manifest) {
            Some(index) if manifest != self.manifest => vec![index],
            _ => self.default_members.clone(),
        }
    }

    /// Under resolver 1, the crate that Cargo starts from chooses features even if it is not built.
    pub fn chooser_of_features(&self, manifest: &str) -> Option<usize> {
        let own = self.crates.iter().position(|own| own.manifest == manifest);
        own.filter(|_| self.unifies_dev)
    }

    /// The local crates that building `roots` compiles, in order. Each comes with the crate before
    /// it on a shortest chain of dependencies from a root, and a root with `None`. Without `on`, every
    /// optional dependency counts.
    pub fn reach(
        &self,
        roots: &[usize],
        purpose: CratePurpose,
        on: Option<&OptionalDependencies>,
    ) -> Vec<(usize, Option<usize>)> {
        let users = self.users(roots, purpose, on);
        let local_user = |index: usize| {
            std::iter::successors(users[index], |&user| users[user])
                .find(|&user| user < self.crates.len())
                .filter(|&user| user != index)
        };
        (0..self.crates.len())
            .filter(|&index| users[index].is_some())
            .map(|index| (index, local_user(index)))
            .collect()
    }

    /// The folders and archives in `vendors` that building `roots` reads.
    pub fn vendored(
        &self,
        files: &dyn FileTree,
        roots: &[usize],
        purpose: CratePurpose,
    ) -> Vec<String> {
        let mut found = Vec::new();
        for vendor in &self.vendors {
            let reached = self.walk(roots, purpose).into_iter();
            for index in reached.filter(|&index| index >= self.crates.len()) {
                let place = self.packages[index].place_in(files, vendor);
                found.push(place.unwrap_or_else(|| vendor.clone()));
            }
        }
        found
    }

    /// All the packages that `roots` reach, in order.
    pub(crate) fn walk(&self, roots: &[usize], purpose: CratePurpose) -> Vec<usize> {
        let users = self.users(roots, purpose, None).into_iter().enumerate();
        users
            .filter_map(|(index, user)| user.and(Some(index)))
            .collect()
    }

    /// For each package that is reached, the one that it was first reached from. A root has itself.
    fn users(
        &self,
        roots: &[usize],
        purpose: CratePurpose,
        on: Option<&OptionalDependencies>,
    ) -> Vec<Option<usize>> {
        let mut users = vec![None; self.packages.len()];
        let mut queue = roots.to_vec();
        for &root in roots {
            users[root] = Some(root);
        }
        let mut next = 0;
        while let Some(&user) = queue.get(next) {
            let dev = purpose == CratePurpose::Tests && next < roots.len();
            for used in self.edges(user, dev) {
                if users[used].is_none() && on.is_none_or(|on| self.may_use(user, used, dev, on)) {
                    users[used] = Some(user);
                    queue.push(used);
                }
            }
            next += 1;
        }
        users
    }

    /// Those that building `roots` without their tests may turn on, on any platform. `None` if any may be.
    pub fn optional_dependencies(
        &self,
        roots: &[usize],
        request: &FeatureRequest<'_>,
    ) -> Option<OptionalDependencies> {
        // Resolver 1 gives `--features` to other packages than the chosen ones.
        let is_member = |&root: &usize| self.crates[root].member;
        if self.unifies_dev || self.sets_unification || !roots.iter().all(is_member) {
            return None;
        }
        let (locals, packages) = (&self.locals, &self.packages);
        Some(features::optional_dependencies(
            locals,
            packages,
            &self.features[0],
            roots,
            request,
        ))
    }

    /// Whether an edge is more than an optional dependency that is off.
    fn may_use(&self, user: usize, used: usize, dev: bool, on: &OptionalDependencies) -> bool {
        self.locals.get(user).is_none_or(|local| {
            let declared = local.manifest.dependencies.iter();
            declared
                .zip(&self.packages[user].declared)
                .any(|(it, packages)| {
                    packages.contains(&used)
                        && (dev || !it.dev)
                        && (!it.optional || on.0.contains(&(user, it.key.clone())))
                })
        })
    }

    pub(crate) fn edges(&self, user: usize, dev: bool) -> impl Iterator<Item = usize> {
        let package = &self.packages[user];
        let dev_dependencies = package.dev_dependencies.iter().filter(move |_| dev);
        package.dependencies.iter().chain(dev_dependencies).copied()
    }
}

fn lock_beside(manifest: &str) -> String {
    path::join(path::parent(manifest), "Cargo.lock")
}

fn uses_first_resolver(root: &TomlFile, package: Option<&LocalPackage>) -> bool {
    let manifest = package.map(|local| &local.manifest);
    let written = text(&root.table, &["workspace", "resolver"])
        .or_else(|| text(&root.table, &["package", "resolver"]));
    match written {
        Some(resolver) => resolver == "1",
        None => manifest.is_none_or(|manifest| manifest.edition.as_str() < "2021"),
    }
}

impl From<&LocalPackage> for Crate {
    fn from(LocalPackage { manifest, member }: &LocalPackage) -> Self {
        Self {
            name: manifest.name.clone(),
            manifest: path::join(&manifest.folder, "Cargo.toml"),
            folder: manifest.folder.clone(),
            member: *member,
            entries: manifest.entries.clone(),
            test_entries: manifest.test_entries.clone(),
            // Clippy, profiles and paths in messages all treat a member differently.
            digest: Digest::of_value(&(manifest.digest, member)),
            dev_digest: manifest.dev_digest,
        }
    }
}
