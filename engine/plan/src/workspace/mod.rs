//! Answers about a workspace: from the build database where its stamps hold, and else from salsa.

mod link;
mod members;

pub use link::Checked;
pub(crate) use link::Linker;

use crate::external::{ExternalDependencies, UsedValues};
use crate::gateway::{Database, Db, Key, Seen};
use crate::layout::{ROOT_FILE, TARGETS, ancestors, join, package_file, split, split_label};
use crate::packages::{self, SavedPackage};
use crate::search::{self, Declared, Form};
use crate::{
    EntryKind, Head, Plan, PlanError, Planner, Sources, Template, Tree, crates, root_file, template,
};
use graph_cache::{BuildDatabase, Digest, FileKind, Name, Observation, Packed, Stamps, parallel};
use graph_kdl::{LOCAL_FILE, RootFile, Settings, Target};
use serde::{Deserialize, Serialize};
use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::Arc;

/// A planner joined with a build database, from which its plans borrow.
pub struct Workspace<'a> {
    pub(crate) planner: &'a Planner,
    pub(crate) build_db: &'a BuildDatabase,
    /// Without places. [`Self::declared_settings`] has them.
    pub settings: Settings,
    /// The digest of all that `graph.kdl` gives to other packages.
    shared: Digest,
}

/// A target's template, and the stamps that vouch for it together with its sources' own kinds.
pub struct Planned {
    pub template: Template,
    pub seen: Stamps,
}

pub(crate) type LoadedPackage<'a> = Option<SavedPackage<'a, Head<'a>>>;

impl Planner {
    /// Reads the workspace's settings. Plans borrow from the build database, and add to it.
    pub fn open<'a>(&'a self, build_db: &'a BuildDatabase) -> Result<Workspace<'a>, PlanError> {
        Workspace::open(self, build_db)
    }
}

impl<'a> Workspace<'a> {
    fn open(planner: &'a Planner, build_db: &'a BuildDatabase) -> Result<Self, PlanError> {
        let mut workspace = Self {
            planner,
            build_db,
            settings: Settings::default(),
            shared: Digest::default(),
        };
        let (name, context) = (("root", ""), Digest::of_value(&*planner.overrides));
        (workspace.settings, workspace.shared) = match workspace
            .remembered_and_confirmed(name, context)
        {
            Some(saved) => saved,
            None => {
                let db = planner.database();
                let root: &RootFile = root_file::root(&db).as_ref().map_err(Clone::clone)?;
                let settings = &root.settings;
                let shared =
                    Digest::of_value(&(root.shared(), &settings.crates, settings.no_crate_targets));
                let seen = db.observations(root_file::root::accumulated::<Seen>(&db), |_| false);
                let used = root_file::root::accumulated::<UsedValues>(&db);
                let dependencies = ExternalDependencies::new(used, root.includes().iter().cloned());
                workspace.remember_with(name, context, seen, dependencies, &(settings, shared))
            }
        };
        Ok(workspace)
    }

    pub fn tree(&self) -> &dyn Tree {
        &*self.planner.tree
    }

    /// Whether the packages and members read so far are the same in a commit that differs only at
    /// these paths. No symlink may lead to one.
    pub fn holds_for(&self, differs: impl Fn(&str) -> bool) -> bool {
        // A saved package has spared the queries their look at its files, and at the manifests of
        // the crates whose settings it takes.
        let own_files = [TARGETS, ROOT_FILE, LOCAL_FILE].map(String::from);
        !(own_files.iter().chain(&self.planner.included_files())).any(|it| differs(it))
            && !crates::settings_add_to_recipes(&self.settings)
            && !self.planner.database().has_asked(differs)
    }

    /// The template of each of these targets.
    pub fn templates(&self, heads: &[&Head<'_>]) -> Result<Vec<Planned>, PlanError> {
        self.check_folders_are_free(heads)?;
        let plan = |db: &mut Database, head: &&Head<'_>| {
            // Saved targets have no places, so a mistake is found again in the declared one.
            let again = |_| self.template_of(db, Form::Placed(self.declared(head.label)?));
            self.template_of(db, Form::Packed(head.packed.0.into()))
                .or_else(again)
        };
        PlanError::collect(parallel::map_with(
            heads,
            16,
            || self.planner.database(),
            plan,
        ))
    }

    fn template_of(&self, db: &Database, target: Form) -> Result<Planned, PlanError> {
        let target = Declared::new(db, target);
        let mut sources = search::sources(db, target).clone()?;
        sources.merge_crates();
        let seen = search::sources::accumulated::<Seen>(db, target);
        let seen = db.observations(seen, |path| sources.find(path).is_some());
        Ok(Planned {
            seen: seen.iter().map(|seen| (&*seen.path, seen.stamp)).collect(),
            template: Template {
                sources,
                requirements: template::requirements(db, target).clone()?,
            },
        })
    }

    /// As [`Self::templates`], with no stamps, and with each crate's files left in a list of its
    /// own, which the targets that reach it share.
    pub fn sources_by_crate<T>(&self, targets: &[T]) -> Vec<Result<Sources, PlanError>>
    where
        T: Clone + Sync + Into<Arc<Target>>,
    {
        let plan = |db: &Database, target: Arc<Target>| {
            search::sources(db, Declared::new(db, Form::Placed(target))).clone()
        };
        let plan_or_place = |db: &mut Database, target: &T| {
            let target: Arc<Target> = target.clone().into();
            plan(db, target.clone()).or_else(|error| {
                let declared = self.declared(&target.label.to_string());
                plan(db, declared.map_err(|_| error)?)
            })
        };
        parallel::map_with(targets, 16, || self.planner.database(), plan_or_place)
    }

    /// Loads the packages whose outputs would lie in these targets' folders, which is an error.
    fn check_folders_are_free(&self, heads: &[&Head<'_>]) -> Result<(), PlanError> {
        for head in heads.iter().filter(|head| head.has_outputs) {
            let package = join(head.package(), head.name());
            let path = join(TARGETS, &package);
            if self.tree().kind(&path) == FileKind::Folder
                || self.tree().kind(&(path + ".kdl")) == FileKind::File
            {
                let mut linker = Linker::new(self);
                linker.load(
                    self.declared_packages(&package)?
                        .iter()
                        .map(String::as_str)
                        .chain([head.package()]),
                )?;
                linker.check_folders()?;
            }
        }
        Ok(())
    }

    /// A target of the plan as it is written, with its places.
    pub fn declared(&self, label: &str) -> Result<Arc<Target>, PlanError> {
        let ((package, name), db) = (split_label(label), self.planner.database());
        let package = packages::declared(&db, Key::new(&db, package))
            .as_ref()
            .map_err(Clone::clone)?;
        let targets = package.as_ref().map_or(&[][..], |package| &package.targets);
        let found = targets.binary_search_by(|(known, _)| known.as_str().cmp(name));
        let gone = |_| {
            PlanError::Infrastructure(format!("{label} was removed while it was being planned"))
        };
        Ok(targets[found.map_err(gone)?].1.clone())
    }

    /// The settings with their places.
    pub fn declared_settings(&self) -> Result<Settings, PlanError> {
        Ok(root_file::root(&self.planner.database())
            .as_ref()
            .map_err(Clone::clone)?
            .settings
            .clone())
    }

    /// The packages that have a target file, from `prefix` down, in order.
    pub fn declared_packages(&self, prefix: &str) -> Result<Vec<String>, PlanError> {
        declared_packages(self.tree(), prefix)
    }

    /// Whether git ignores this file or folder.
    pub fn is_ignored(&self, path: &str) -> bool {
        let db = self.planner.database();
        *is_ignored(&db, Key::new(&db, path))
    }

    /// The files that a glob matches, less those that git ignores.
    pub fn matching(&self, glob: &str) -> Result<Vec<String>, PlanError> {
        self.planner.matching(glob)
    }

    pub(crate) fn packages(&self, names: &[&str]) -> Result<Vec<LoadedPackage<'a>>, PlanError> {
        let database = || LazyCell::new(|| self.planner.database());
        PlanError::collect(parallel::map_with(names, 32, database, |db, name| {
            let saved: Option<SavedPackage<'a>> = self
                .remembered_and_confirmed(("package", name), self.shared)
                .map_or_else(|| self.plan_package(db, name), Ok)?;
            Ok(saved.map(|saved| SavedPackage {
                variables: saved.variables,
                secret_variables: saved.secret_variables,
                heads: parallel::map(&saved.heads, 4096, |head| head.unpack()),
            }))
        }))
    }

    /// All that any `secret-env` names. A package with a mistake is left to those who ask for it.
    pub fn secret_variables(&self, plan: &Plan<'_>) -> Vec<String> {
        let database = || LazyCell::new(|| self.planner.database());
        let may_name_one = |package: &str| {
            let text = self.tree().read(&package_file(package));
            let text = text.ok().flatten().unwrap_or_default();
            let mut words = text.split(|it| !it.is_ascii_alphanumeric() && !b"-/".contains(it));
            words.any(|word| matches!(word, b"secret-env" | b"include"))
        };
        // The root's templates may be used anywhere.
        let mut names = self.declared_packages("").unwrap_or_default();
        names.retain(|name| !plan.packages.contains(name));
        let in_root = !names.is_empty() && may_name_one("");
        let saved = parallel::map_with(&names, 32, database, |db, name| {
            let plan =
                || (in_root || may_name_one(name)).then(|| self.plan_package(db, name).ok())?;
            let saved = self.remembered_and_confirmed(("package", name), self.shared);
            Some(saved.or_else(plan)??.secret_variables)
        });
        let blocks = self.settings.crates.iter();
        let of_crates = blocks.flat_map(|block| block.recipe.secret_env.clone());
        let of_packages = saved.into_iter().flatten().flatten();
        let of_plan = plan.secret_variables.iter().cloned();
        of_packages.chain(of_crates).chain(of_plan).collect()
    }

    fn plan_package(
        &self,
        db: &Database,
        name: &str,
    ) -> Result<Option<SavedPackage<'a>>, PlanError> {
        let package = packages::package(db, Key::new(db, name))
            .as_ref()
            .map_err(Clone::clone)?;
        let saved = package.as_ref().map(|package| SavedPackage {
            variables: package.variables.iter().map(String::as_str).collect(),
            secret_variables: (package.targets.iter())
                .flat_map(|(_, (_, secrets))| secrets.iter().cloned())
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect(),
            heads: package
                .targets
                .iter()
                .map(|(_, (head, _))| Packed(head))
                .collect(),
        });
        let includes = || package.iter().flat_map(|it| it.includes.iter().cloned());
        let mut heads = saved.iter().flat_map(|package| &package.heads);
        // With no stamps, nothing could vouch for a record.
        if self.tree().root().is_none()
            || heads.any(|head| !head.unpack::<Head<'_>>().secrets().is_empty())
        {
            (self.planner).note_includes(&ExternalDependencies::new(Vec::new(), includes()));
            return Ok(self.build_db.lend(&saved));
        }
        let mut seen = db.observations(
            packages::package::accumulated::<Seen>(db, Key::new(db, name)),
            |_| false,
        );
        // `shared` stands for what another package takes from the root's files.
        let root = root_file::root(db).as_ref().map_err(Clone::clone)?;
        let is_the_roots =
            |path: &str| [ROOT_FILE, LOCAL_FILE].contains(&path) || root.includes().contains(path);
        seen.retain(|seen| name.is_empty() || !is_the_roots(&seen.path));
        let dependencies = ExternalDependencies::new(
            packages::package::accumulated::<UsedValues>(db, Key::new(db, name)),
            includes(),
        );
        Ok(self.remember_with(("package", name), self.shared, seen, dependencies, &saved))
    }

    /// What [`Self::remember_with`] saved, if it still holds.
    fn remembered_and_confirmed<T: Serialize + Deserialize<'a>>(
        &self,
        name: Name<'_>,
        context: Digest,
    ) -> Option<T> {
        let (dependencies, value) = self.remembered(name, context)?;
        self.planner.confirm(&dependencies).then_some(value)
    }

    /// Saves a result that came from target files.
    fn remember_with<T: Deserialize<'a>>(
        &self,
        name: Name<'_>,
        context: Digest,
        seen: Vec<Observation<'_>>,
        dependencies: ExternalDependencies,
        value: &impl Serialize,
    ) -> T {
        self.planner.note_includes(&dependencies);
        self.remember::<(ExternalDependencies, T)>(name, context, seen, &(dependencies, value))
            .1
    }

    pub(crate) fn remembered<T: Serialize + Deserialize<'a>>(
        &self,
        name: Name<'_>,
        context: Digest,
    ) -> Option<T> {
        self.build_db.remembered(self.tree().root()?, name, context)
    }

    pub(crate) fn remember<T: Deserialize<'a>>(
        &self,
        name: Name<'_>,
        context: Digest,
        seen: Vec<Observation<'_>>,
        value: &impl Serialize,
    ) -> T {
        if self.tree().root().is_some() {
            self.build_db.remember(name, context, seen, value)
        } else {
            self.build_db.lend(value)
        }
    }
}

/// As [`Workspace::declared_packages`], for a workspace whose settings may be wrong.
pub fn declared_packages(tree: &dyn Tree, prefix: &str) -> Result<Vec<String>, PlanError> {
    let has_file = tree.kind(&package_file(prefix)) == FileKind::File;
    let mut packages = Vec::from_iter(has_file.then(|| prefix.to_owned()));
    let mut folders = vec![prefix.to_owned()];
    while let Some(folder) = folders.pop() {
        let path = join(TARGETS, &folder);
        let unreadable =
            |error| PlanError::Infrastructure(format!("cannot read `{path}`: {error}"));
        for entry in tree.entries(&path).map_err(unreadable)? {
            match (entry.kind, entry.name.strip_suffix(".kdl")) {
                _ if entry.name.starts_with('.') => {}
                (EntryKind::Folder, _) => folders.push(join(&folder, &entry.name)),
                (_, Some(name)) => packages.push(join(&folder, name)),
                _ => {}
            }
        }
    }
    packages.sort_unstable();
    Ok(packages)
}

#[salsa::tracked]
fn is_ignored<'db>(db: &'db dyn Db, path: Key<'db>) -> bool {
    let is_seen = |path: &str| {
        let (folder, name) = split(path);
        let entries = db.folder(folder).unwrap_or_default();
        entries.iter().any(|entry| entry.name == name)
    };
    let path = path.text(db);
    !ancestors(path).chain([path]).all(is_seen)
}
