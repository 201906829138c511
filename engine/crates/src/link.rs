//! Joins manifests and the lock file into one graph of packages.

use crate::config::CargoConfig;
use crate::lock::Lockfile;
use crate::manifest::ManifestDependency;
use crate::members::LocalPackage;
use crate::{FileTree, path};
use graph_cache::Digest;
use semver::Version;

/// A package. The local ones come first, in the order of `Workspace::crates`.
#[derive(Debug, PartialEq)]
pub(crate) struct ResolvedPackage {
    pub(crate) name: String,
    pub(crate) version: Version,
    /// Tells it from the other packages of its name.
    pub(crate) identity: Digest,
    pub(crate) dependencies: Vec<usize>,
    pub(crate) dev_dependencies: Vec<usize>,
    /// For a local package, what each dependency in its manifest may be.
    pub(crate) declared: Vec<Vec<usize>>,
}

impl ResolvedPackage {
    /// Its folder or archive in a folder of vendored packages.
    pub(crate) fn place_in(&self, files: &dyn FileTree, vendor: &str) -> Option<String> {
        let versioned = format!("{}-{}", self.name, self.version);
        let spellings = [&format!("{versioned}.crate"), &versioned, &self.name];
        (spellings.into_iter())
            .map(|spelling| path::join(vendor, spelling))
            .find(|place| files.kind(place).is_some())
    }
}

pub(crate) fn link(
    locals: &[LocalPackage],
    lock: &Lockfile,
    config: &CargoConfig,
) -> Vec<ResolvedPackage> {
    let linker = LockResolver::new(locals, lock, config);
    let mut packages: Vec<_> = locals.iter().map(|local| linker.local(local)).collect();
    for (index, locked) in lock.packages.iter().enumerate() {
        if locked.source.is_some() {
            let mut dependencies = linker.locked_dependencies(index);
            dependencies.extend(linker.overrides_of(&locked.name));
            packages.push(ResolvedPackage {
                name: locked.name.clone(),
                version: locked.version.clone(),
                identity: locked.identity(),
                dependencies,
                dev_dependencies: Vec::new(),
                declared: Vec::new(),
            });
        }
    }
    // Stands for whatever Cargo would resolve where the lock is silent: any patch may be in it.
    let patched = config.patches.iter().filter_map(|p| p.folder.as_ref());
    packages.push(ResolvedPackage {
        name: String::new(),
        version: Version::new(0, 0, 0),
        identity: Digest::default(),
        dependencies: (patched.chain(&config.overrides))
            .filter_map(|folder| linker.in_folder(folder))
            .collect(),
        dev_dependencies: Vec::new(),
        declared: Vec::new(),
    });
    packages
}

struct LockResolver<'a> {
    /// Sorted by folder.
    locals: &'a [LocalPackage],
    lock: &'a Lockfile,
    config: &'a CargoConfig,
    /// The package of each entry in the lock.
    package_of: Vec<Option<usize>>,
    unresolved: usize,
}

impl<'a> LockResolver<'a> {
    fn new(locals: &'a [LocalPackage], lock: &'a Lockfile, config: &'a CargoConfig) -> Self {
        let mut next = locals.len();
        let package_of = (lock.packages.iter())
            .map(|locked| {
                if locked.source.is_some() {
                    next += 1;
                    return Some(next - 1);
                }
                (0..locals.len())
                    .filter(|&index| locals[index].manifest.name == locked.name)
                    .max_by_key(|&index| locals[index].manifest.version == locked.version)
            })
            .collect();
        Self {
            locals,
            lock,
            config,
            package_of,
            unresolved: next,
        }
    }

    fn in_folder(&self, folder: &str) -> Option<usize> {
        (self.locals)
            .binary_search_by(|local| local.manifest.folder.as_str().cmp(folder))
            .ok()
    }

    fn overrides_of(&self, name: &str) -> impl Iterator<Item = usize> {
        (self.config.overrides.iter())
            .filter_map(|folder| self.in_folder(folder))
            .filter(move |&index| self.locals[index].manifest.name == name)
    }

    fn locked_dependencies(&self, index: usize) -> Vec<usize> {
        let locked = self.lock.dependencies(index).into_iter();
        locked.filter_map(|index| self.package_of[index]).collect()
    }

    fn local(&self, local: &LocalPackage) -> ResolvedPackage {
        let manifest = &local.manifest;
        let entry = self.lock.local(&manifest.name, &manifest.version);
        let locked = entry.map_or_else(Vec::new, |entry| self.lock.dependencies(entry));
        let mut package = ResolvedPackage {
            name: manifest.name.clone(),
            version: manifest.version.clone(),
            identity: Digest::of(&manifest.folder),
            dependencies: Vec::new(),
            dev_dependencies: Vec::new(),
            declared: Vec::new(),
        };
        for dependency in &manifest.dependencies {
            let mut targets = self.targets(dependency, &locked);
            // The lock leaves out what no member turns on in a package that is not one.
            let unused = !local.member && dependency.optional && entry.is_some();
            if targets.is_empty() && dependency.folder.is_none() && !unused {
                targets.push(self.unresolved);
            }
            package.declared.push(targets.clone());
            if !dependency.dev {
                package.dependencies.extend(targets);
            } else if local.member {
                package.dev_dependencies.extend(targets);
            }
        }
        package
    }

    /// What a dependency may be, given the entries that the lock lists for its user.
    fn targets(&self, dependency: &ManifestDependency, locked: &[usize]) -> Vec<usize> {
        if let Some(folder) = &dependency.folder {
            return self.in_folder(folder).into_iter().collect();
        }
        let fitting = locked.iter().filter(|&&index| {
            let locked = &self.lock.packages[index];
            locked.name == dependency.package && dependency.accepts(&locked.version)
        });
        let mut targets: Vec<_> = fitting.filter_map(|&i| self.package_of[i]).collect();
        // A patch that the lock does not know yet takes effect at the next build.
        let patches = self.config.patches.iter();
        targets.extend(
            (patches.filter(|patch| patch.package == dependency.package))
                .filter_map(|patch| self.in_folder(patch.folder.as_ref()?))
                .filter(|&index| dependency.accepts(&self.locals[index].manifest.version)),
        );
        targets
    }
}
