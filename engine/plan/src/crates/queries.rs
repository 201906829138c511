//! The crate graph and each crate's files, read through the gateway.

use super::{ROOT_MANIFEST, SHARED_FEATURES};
use crate::gateway::{Db, Key};
use crate::root_file;
use crate::source_search::SourceSearch;
use crate::{EntryKind, Glob, GlobList, PlanError, Planner};
use graph_cache::{Digest, FileKind, parallel};
use graph_crates::{
    CargoWorkspace, CratePurpose, DirEntry, FileTree, FoundTarget, NamedPath, PathKind,
};
use graph_kdl::{CrateSettings, Diagnostic, InputArgument, Recipe, Span};
use std::cell::OnceCell;
use std::sync::Arc;

/// The gateway as the crate graph wants it. It keeps the first failure to read.
struct GatewayFiles<'a> {
    db: &'a dyn Db,
    failure: OnceCell<PlanError>,
}

pub(super) fn with_files<T>(
    db: &dyn Db,
    read: impl FnOnce(&dyn FileTree) -> T,
) -> Result<T, PlanError> {
    let view = GatewayFiles {
        db,
        failure: OnceCell::new(),
    };
    let value = read(&view);
    view.failure.into_inner().map_or(Ok(value), Err)
}

impl GatewayFiles<'_> {
    fn or_nothing<T: Default>(&self, answer: Result<T, PlanError>) -> T {
        answer
            .map_err(|error| self.failure.set(error))
            .unwrap_or_default()
    }

    fn entries(&self, answer: Result<Arc<[crate::TreeEntry]>, PlanError>) -> Vec<DirEntry> {
        let convert = |entry: &crate::TreeEntry| {
            let kind = match entry.kind {
                EntryKind::File => PathKind::File,
                EntryKind::Folder => PathKind::Folder,
                EntryKind::Symlink => PathKind::Symlink,
                EntryKind::Unnameable => return None,
            };
            Some(DirEntry {
                name: entry.name.clone(),
                kind,
            })
        };
        self.or_nothing(answer).iter().filter_map(convert).collect()
    }
}

impl FileTree for GatewayFiles<'_> {
    fn read(&self, path: &str) -> Option<Arc<[u8]>> {
        self.or_nothing(self.db.file(path))
    }

    fn kind(&self, path: &str) -> Option<PathKind> {
        match self.db.kind(path) {
            FileKind::File => Some(PathKind::File),
            FileKind::Folder => Some(PathKind::Folder),
            FileKind::Absent | FileKind::Other => None,
        }
    }

    fn list(&self, folder: &str) -> Vec<DirEntry> {
        self.entries(self.db.folder(folder))
    }

    fn list_all(&self, folder: &str) -> Vec<DirEntry> {
        self.entries(self.db.whole_folder(folder))
    }

    fn named_by(&self, path: &str) -> Arc<[NamedPath]> {
        self.or_nothing(named_by(self.db, Key::new(self.db, path)).clone())
    }
}

#[salsa::tracked]
fn named_by<'db>(db: &'db dyn Db, source: Key<'db>) -> Result<Arc<[NamedPath]>, PlanError> {
    let source = db.file(source.text(db))?.unwrap_or_default();
    Ok(graph_crates::scan(&source).into())
}

fn diagnostic(error: graph_crates::ManifestError) -> PlanError {
    let span = Span {
        file: Some(error.file.into()),
        start: error.span.start,
        len: error.span.len(),
    };
    Diagnostic::new(error.message, &span).into()
}

#[salsa::tracked]
fn load<'db>(db: &'db dyn Db, manifest: Key<'db>) -> Result<Option<CargoWorkspace>, PlanError> {
    let manifest = manifest.text(db);
    let load = |files: &dyn FileTree| {
        (files.kind(manifest) == Some(PathKind::File))
            .then(|| CargoWorkspace::load(files, manifest))
    };
    with_files(db, load)?.transpose().map_err(diagnostic)
}

/// The workspace that `manifest` belongs to. `None` if there is no such file.
pub(super) fn workspace<'db>(
    db: &'db dyn Db,
    manifest: &str,
) -> Result<Option<&'db CargoWorkspace>, PlanError> {
    load(db, Key::new(db, manifest))
        .as_ref()
        .map(Option::as_ref)
        .map_err(Clone::clone)
}

/// Some crates of one workspace, built together.
#[salsa::interned]
pub(super) struct Build<'db> {
    #[returns(deref)]
    manifest: String,
    #[returns(deref)]
    roots: Vec<usize>,
    #[returns(copy)]
    purpose: CratePurpose,
}

#[salsa::tracked]
pub(super) fn facts<'db>(db: &'db dyn Db, build: Build<'db>) -> Vec<(String, Digest)> {
    let workspace = workspace(db, build.manifest(db)).ok().flatten();
    // A build that was asked for in another tree may name crates that this one lacks.
    let has_roots = |workspace: &&CargoWorkspace| {
        build
            .roots(db)
            .iter()
            .all(|&root| root < workspace.crates.len())
    };
    workspace
        .filter(has_roots)
        .map_or_else(Vec::new, |workspace| {
            let (roots, purpose) = (build.roots(db), build.purpose(db));
            let mut facts = workspace.facts(roots, purpose);
            // A crate's tests get the features that `cargo test --workspace` would give them.
            if purpose == CratePurpose::Tests && roots.len() < workspace.members().count() {
                facts.push((SHARED_FEATURES.into(), workspace.features(roots, purpose)));
            }
            facts
        })
}

/// The facts that tell whether Cargo accepts the workspace of a manifest.
#[salsa::tracked]
pub(super) fn acceptance<'db>(
    db: &'db dyn Db,
    manifest: Key<'db>,
) -> Result<Vec<(String, Digest)>, PlanError> {
    let found = workspace(db, manifest.text(db))?;
    with_files(db, |files| {
        found.map_or_else(Vec::new, |it| it.acceptance(files))
    })
}

/// Of a workspace's default members, and of the targets that Cargo finds in it.
#[salsa::tracked]
pub(super) fn overview<'db>(db: &'db dyn Db, manifest: Key<'db>) -> Result<Digest, PlanError> {
    let found = workspace(db, manifest.text(db))?;
    with_files(db, |files| {
        Digest::of_value(&found.map(|it| {
            let targets = it.crates.iter().map(|own| own.found_targets(files));
            (it.default_members(&it.manifest), Vec::from_iter(targets))
        }))
    })
}

#[salsa::tracked]
pub(super) fn shared_lints<'db>(
    db: &'db dyn Db,
    manifest: Key<'db>,
) -> Result<Option<Digest>, PlanError> {
    let found = workspace(db, manifest.text(db))?;
    with_files(db, |files| found.map(|it| it.shared_lints(files)))
}

#[salsa::tracked]
pub(super) fn test_programs<'db>(db: &'db dyn Db, build: Build<'db>) -> Result<usize, PlanError> {
    let found = workspace(db, build.manifest(db))?;
    with_files(db, |files| {
        found.map_or(0, |it| it.test_programs(files, build.roots(db)))
    })
}

#[salsa::interned]
pub(super) struct CrateKey<'db> {
    #[returns(deref)]
    manifest: String,
    #[returns(deref)]
    folder: String,
}

#[derive(Default, PartialEq)]
pub(super) struct CrateFiles {
    pub all: Arc<[String]>,
    pub without_tests: Arc<[String]>,
    pub named: Arc<[String]>,
    pub targets: Vec<FoundTarget>,
}

/// A crate's own files, with what `graph.kdl` adds and takes away.
#[salsa::tracked]
pub(super) fn crate_files<'db>(
    db: &'db dyn Db,
    key: CrateKey<'db>,
) -> Result<CrateFiles, PlanError> {
    let found = workspace(db, key.manifest(db))?
        .and_then(|workspace| Some((workspace, workspace.in_folder(key.folder(db))?)));
    let Some((workspace, index)) = found else {
        return Ok(CrateFiles::default());
    };
    let name = &workspace.crates[index].name;
    let mut own = with_files(db, |files| workspace.sources(files, index))?;

    let settings = settings_of(db, name)?;
    let inputs = settings.iter().flat_map(|settings| &settings.recipe.inputs);
    let holder = Recipe {
        inputs: inputs.filter(|input| is_plain(input)).cloned().collect(),
        ..Recipe::default()
    };
    let added = SourceSearch::start(db, &holder)?.finish()?;
    let excludes: Vec<_> = settings
        .iter()
        .flat_map(|settings| settings.recipe.excludes.clone())
        .collect();
    let excludes = GlobList::new(&excludes)?;
    for list in [&mut own.all, &mut own.without_tests, &mut own.named] {
        list.extend(added.iter().map(|file| file.path.clone()));
        list.retain(|file| !excludes.covers(file));
        list.sort();
        list.dedup();
    }
    Ok(CrateFiles {
        all: own.all.into(),
        without_tests: own.without_tests.into(),
        named: own.named.into(),
        targets: with_files(db, |files| workspace.crates[index].found_targets(files))?,
    })
}

/// Whether an input is source files where they lie, and so can be a part of a crate.
pub(super) fn is_plain(input: &InputArgument) -> bool {
    input.at.is_none() && matches!(input.files, graph_kdl::Files::Sources(_))
}

/// The `crate` blocks that match a name, in their order.
pub(super) fn settings_of<'db>(
    db: &'db dyn Db,
    name: &str,
) -> Result<Vec<&'db CrateSettings>, PlanError> {
    let mut matching = Vec::new();
    for settings in &root_file::root(db)
        .as_ref()
        .map_err(Clone::clone)?
        .settings
        .crates
    {
        if Glob::new(&settings.glob.value, &settings.glob.span)?.matches(name) {
            matching.push(settings);
        }
    }
    Ok(matching)
}

/// The root Cargo workspace in brief.
#[derive(Default)]
pub struct Members {
    pub names: Vec<String>,
    /// Its manifests, lock file and configuration.
    pub cargo_files: Vec<String>,
}

/// Also reads every member's sources, on all cores: targets that share crates would wait for
/// each other.
pub(crate) fn read_members(planner: &Planner) -> Result<Members, PlanError> {
    let db = planner.database();
    let Some(workspace) = workspace(&db, ROOT_MANIFEST)? else {
        return Ok(Members::default());
    };
    let members: Vec<_> = workspace
        .members()
        .map(|index| &workspace.crates[index])
        .collect();
    parallel::map_with(
        &members,
        1,
        || planner.database(),
        |db, own| {
            crate_files(
                db,
                CrateKey::new(db, workspace.manifest.as_str(), own.folder.as_str()),
            );
        },
    );
    let mut names: Vec<_> = members.iter().map(|own| own.name.clone()).collect();
    names.sort_unstable();
    Ok(Members {
        names,
        cargo_files: workspace.cargo_files.iter().cloned().collect(),
    })
}
