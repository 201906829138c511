//! What the crate graph gives a target.

use super::queries::{
    Build, CrateKey, acceptance, crate_files, facts, overview, shared_lints, with_files, workspace,
};
use super::uses::{
    UsedCrates, asks_for_unification, flags_of, has_cargo_tool, takes_any_package, uses,
};
use super::{ROOT_MANIFEST, SHARED_FEATURES};
use crate::external::External;
use crate::gateway::{Db, Key};
use crate::layout::join;
use crate::{CrateFolder, GlobList, PlanError};
use graph_cache::{Digest, FileKind};
use graph_crates::{
    CONFIG_FILES, CargoWorkspace, CratePurpose, ManifestPart, TOOLCHAIN_FILES, files_beneath, path,
};
use graph_kdl::{Cargo, Recipe, Step};
use std::collections::BTreeSet;
use std::sync::Arc;

const NEXTEST_SETTINGS: &str = ".config/nextest.toml";
/// The caller's variables that can turn on a lint.
const RUSTFLAGS: [&str; 3] = [
    "RUSTFLAGS",
    "CARGO_ENCODED_RUSTFLAGS",
    "CARGO_BUILD_RUSTFLAGS",
];

#[derive(Default)]
pub(crate) struct CrateInputs {
    /// Those that are no one crate's.
    pub files: Vec<String>,
    pub readable: Vec<String>,
    pub facts: Vec<(String, Digest)>,
    pub cargo_targets: Digest,
    pub crates: Vec<CrateFolder>,
}

/// `declared` are the files of its own `inputs`.
pub(crate) fn inputs<'a>(
    db: &dyn Db,
    recipe: &Recipe,
    excludes: &GlobList,
    declared: impl Iterator<Item = &'a String> + Clone,
) -> Result<CrateInputs, PlanError> {
    let mut inputs = CrateInputs::default();
    let narrow = |files: &Arc<[String]>| match recipe.excludes.is_empty() {
        true => files.clone(),
        false => files
            .iter()
            .filter(|file| !excludes.covers(file))
            .cloned()
            .collect(),
    };
    let has_cargo_tool = has_cargo_tool(recipe);
    for (position, used) in uses(db, recipe)?.into_iter().enumerate() {
        let workspace = used.workspace;
        let (reach, first) = (used.reach(), inputs.crates.len());
        for &(index, user) in &reach {
            let own = &workspace.crates[index];
            let key = CrateKey::new(db, workspace.manifest.as_str(), own.folder.as_str());
            let files = crate_files(db, key).as_ref().map_err(Clone::clone)?;
            let with_tests = used.may_read_tests(index) || has_cargo_tool;
            let readable = narrow(if with_tests {
                &files.all
            } else {
                &files.without_tests
            });
            // Cargo sees these, and then fails to build them.
            let unreadable = files.targets.iter().filter(|it| {
                used.step.is_some()
                    && (with_tests || !it.is_for_tests())
                    && readable.binary_search(&it.file).is_err()
            });
            let fact = |file| (format!("the undeclared source {file}"), Digest::default());
            inputs.facts.extend(unreadable.map(|it| fact(&it.file)));
            inputs.crates.push(CrateFolder {
                name: own.name.clone(),
                folder: own.folder.clone(),
                manifest: workspace.manifest.clone(),
                named: narrow(&files.named),
                files: readable,
                user: user.map(|user| first + reach.partition_point(|&(index, _)| index < user)),
            });
        }
        inputs.add_use(db, &used)?;
        // Cargo must find every member's targets, and a private copy has only the inputs.
        if recipe.writable_inputs && used.step.is_some() {
            inputs.add_entry_files(db, workspace, excludes)?;
        }
        if let Some(step) = used.step {
            let roots = used.roots.iter().map(|&it| &workspace.crates[it].folder);
            let roots = Digest::of_value(&(position, Vec::from_iter(roots)));
            inputs.facts.push(("the choice of crates".into(), roots));
            if has_cargo_tool
                || takes_any_package(step)
                || judges_all_members(db, &used, step, recipe)?
            {
                inputs.add_overview(db, workspace)?;
            }
            // What the step runs may start Cargo again, on any crate whose sources it can read.
            let others: BTreeSet<_> =
                match takes_any_package(step) || asks_for_unification(step, recipe) {
                    true => workspace.members().collect(),
                    false => declared
                        .clone()
                        .filter(|file| file.ends_with(".rs"))
                        .filter_map(|file| workspace.owner(file))
                        .collect(),
                };
            if !others.is_empty() {
                inputs.add_build(db, workspace, Vec::from_iter(others), CratePurpose::Tests)?;
            }
        }
    }
    if has_cargo_tool && let Some(workspace) = workspace(db, ROOT_MANIFEST)? {
        // A script may ask Cargo about any package, so all that Cargo can read is in the key.
        inputs.add_build(
            db,
            workspace,
            workspace.members().collect(),
            CratePurpose::Tests,
        )?;
        inputs.add_overview(db, workspace)?;
        inputs.let_cargo_load(db, workspace)?;
        if recipe.writable_inputs {
            inputs.add_entry_files(db, workspace, excludes)?;
        }
    }
    if has_cargo_tool || recipe.steps().iter().any(|it| matches!(it, Step::Cargo(_))) {
        let named = inputs.crates.iter().flat_map(|it| it.named.iter());
        let is_manifest = |file: &&String| path::name(file) == ROOT_MANIFEST;
        let manifests = declared
            .filter(is_manifest)
            .cloned()
            .chain(named.filter(is_manifest).cloned());
        inputs.add_declared_workspaces(db, &Vec::from_iter(manifests));
    }
    inputs.files.extend(toolchain_file_of_cwd(db, recipe));
    inputs.facts.sort();
    inputs.facts.dedup();
    inputs.readable.sort();
    inputs.readable.dedup();
    Ok(inputs)
}

impl CrateInputs {
    fn add_use(&mut self, db: &dyn Db, used: &UsedCrates<'_>) -> Result<(), PlanError> {
        let workspace = used.workspace;
        match used.purpose {
            Some(purpose) => {
                let roots = BTreeSet::from_iter(used.roots.iter().copied().chain(used.chooser));
                self.add_build(db, workspace, Vec::from_iter(roots), purpose)?;
            }
            None => self.facts.extend(
                used.roots
                    .iter()
                    .flat_map(|&root| workspace.own_facts(root, CratePurpose::Tests)),
            ),
        }
        // Macros, tests and scripts read a manifest, comments and all. The root's is every crate's.
        for own in used.roots.iter().map(|&root| &workspace.crates[root]) {
            if own.manifest != workspace.manifest || !workspace.is_declared {
                self.add_text(db, &own.manifest)?;
            } else {
                self.add_comments(db, &own.manifest, &["#"])?;
            }
        }
        let manifests = used
            .reach()
            .into_iter()
            .map(|(index, _)| &workspace.crates[index].manifest);
        let Some(step) = used.step else {
            for manifest in manifests {
                self.readable.push(manifest.clone());
                self.add_text(db, manifest)?;
            }
            return Ok(());
        };
        // A dependency's macro may make documentation of these.
        for (index, _) in used.reach().into_iter().filter(|it| it.1.is_some()) {
            self.add_comments(db, &workspace.crates[index].manifest, &["## ", "#! "])?;
        }
        // A build of tests has this among its own facts.
        if step.workspace_features && used.purpose == Some(CratePurpose::Library) {
            let features = workspace.features(&used.roots, CratePurpose::Library);
            self.facts.push((SHARED_FEATURES.into(), features));
        }
        if step.subcommand == "clippy" {
            let lints = shared_lints(db, Key::new(db, workspace.manifest.as_str())).clone()?;
            let name = format!("the lints in {}", workspace.manifest);
            self.facts.extend(lints.map(|it| (name, it)));
        }
        // It also formats the workspace of each path dependency.
        if step.subcommand == "fmt" && flags_of(step).iter().any(|it| it == "--all") {
            let members = BTreeSet::from_iter(workspace.members());
            let others = workspace.crates.iter().zip(0..);
            for (other, _) in others.filter(|(_, index)| !members.contains(index)) {
                self.facts.extend(of_other_workspace(db, &other.manifest));
            }
        }
        let settings_files: &[&str] = match step.subcommand.as_str() {
            "clippy" => &["clippy.toml", ".clippy.toml"],
            "fmt" => &["rustfmt.toml", ".rustfmt.toml"],
            "nextest" => &[NEXTEST_SETTINGS],
            _ => &[],
        };
        let is_source = |file: &&String| !file.starts_with('/');
        let mut wanted = BTreeSet::from_iter(used.pointed_at.iter().filter(is_source).cloned());
        for folder in manifests.flat_map(|manifest| path::ancestors(path::parent(manifest))) {
            wanted.extend(settings_files.iter().map(|name| join(folder, name)));
        }
        wanted.extend(settings_files.iter().flat_map(|name| above_root(db, name)));
        // A member's own configuration and toolchain count when the step starts from its manifest.
        for folder in step
            .manifest
            .iter()
            .flat_map(|manifest| path::ancestors(path::parent(&manifest.value)))
        {
            let names = CONFIG_FILES.iter().chain(&TOOLCHAIN_FILES);
            wanted.extend(names.map(|name| path::join(folder, name)));
        }
        wanted.retain(|file| {
            !workspace.cargo_files.contains(file) && db.kind(file) == FileKind::File
        });
        self.files.extend(wanted);
        self.let_cargo_load(db, workspace)
    }

    /// Cargo sees the targets of any workspace that it is started in, inputs or not.
    fn add_declared_workspaces(&mut self, db: &dyn Db, manifests: &[String]) {
        let mut known = BTreeSet::from_iter(&self.readable);
        for manifest in manifests {
            // A broken one may be a test's data, and Cargo would not get to its targets.
            if !known.contains(manifest)
                && let Ok(Some(found)) = workspace(db, manifest)
            {
                known.extend(&found.cargo_files);
                self.facts.extend(of_other_workspace(db, manifest));
            }
        }
    }

    fn add_entry_files(
        &mut self,
        db: &dyn Db,
        workspace: &CargoWorkspace,
        excludes: &GlobList,
    ) -> Result<(), PlanError> {
        with_files(db, |files| {
            let targets = workspace
                .crates
                .iter()
                .flat_map(|it| it.found_targets(files));
            (self.files).extend(targets.map(|it| it.file).filter(|it| !excludes.covers(it)));
        })
    }

    fn add_text(&mut self, db: &dyn Db, manifest: &str) -> Result<(), PlanError> {
        let text = db.file(manifest)?.unwrap_or_default();
        (self.facts).push((ManifestPart::Text.of(manifest), Digest::of(text)));
        Ok(())
    }

    fn add_comments(
        &mut self,
        db: &dyn Db,
        manifest: &str,
        starts: &[&str],
    ) -> Result<(), PlanError> {
        let text = db.file(manifest)?.unwrap_or_default();
        let text = String::from_utf8_lossy(&text);
        let lines = text.lines().map(str::trim_start);
        // What follows a comment is what it is about.
        let pairs = lines.clone().zip(lines.skip(1).chain([""]));
        let pairs = pairs.filter(|(line, _)| starts.iter().any(|it| line.starts_with(it)));
        let comments = Vec::from_iter(pairs.map(|(line, next)| (line, next.split('=').next())));
        if !comments.is_empty() {
            let name = ManifestPart::Comments.of(manifest);
            self.facts.push((name, Digest::of_value(&comments)));
        }
        Ok(())
    }

    /// What `cargo metadata` and `cargo package` give out beside the meaning of Cargo's files.
    fn add_overview(&mut self, db: &dyn Db, workspace: &CargoWorkspace) -> Result<(), PlanError> {
        for file in &workspace.cargo_files {
            self.add_text(db, file)?;
        }
        let targets = overview(db, Key::new(db, workspace.manifest.as_str())).clone()?;
        let manifest = &workspace.manifest;
        self.facts.push((
            format!("the targets or default members of {manifest}"),
            targets,
        ));
        Ok(())
    }

    fn add_build(
        &mut self,
        db: &dyn Db,
        workspace: &CargoWorkspace,
        roots: Vec<usize>,
        purpose: CratePurpose,
    ) -> Result<(), PlanError> {
        self.files
            .extend(workspace.configured_files.iter().cloned());
        with_files(db, |files| {
            for place in workspace.vendored(files, &roots, purpose) {
                self.files.extend(files_beneath(files, &place));
            }
        })?;
        self.facts.extend_from_slice(facts(
            db,
            Build::new(db, workspace.manifest.as_str(), roots, purpose),
        ));
        Ok(())
    }

    fn let_cargo_load(&mut self, db: &dyn Db, workspace: &CargoWorkspace) -> Result<(), PlanError> {
        let manifest = Key::new(db, workspace.manifest.as_str());
        self.facts.extend(acceptance(db, manifest).clone()?);
        self.cargo_targets =
            Digest::of_value(&(self.cargo_targets, overview(db, manifest).clone()?));
        self.readable.extend(
            workspace
                .cargo_files
                .iter()
                .chain(&workspace.vendors)
                .cloned(),
        );
        if workspace.is_declared {
            return Ok(());
        }
        // For a lone package, Cargo opens every manifest above it, in search of a workspace.
        let above = above_root(db, ROOT_MANIFEST);
        self.files
            .extend(above.filter(|manifest| db.kind(manifest) == FileKind::File));
        Ok(())
    }
}

/// The one that chooses the Cargo of a target's own commands, unless that is the root's.
pub(crate) fn toolchain_file_of_cwd(db: &dyn Db, recipe: &Recipe) -> Option<String> {
    let cwd = recipe
        .cwd
        .as_ref()
        .filter(|_| has_cargo_tool(recipe))?
        .plain()?;
    let cwd = crate::layout::normalize(&cwd);
    let folders = path::ancestors(&cwd).filter(|it| !it.is_empty());
    let mut files = folders.flat_map(|it| TOOLCHAIN_FILES.map(|name| join(it, name)));
    files.find(|it| db.kind(it) == FileKind::File)
}

/// The facts of a workspace that Cargo loads and does not build.
fn of_other_workspace(db: &dyn Db, manifest: &str) -> impl Iterator<Item = (String, Digest)> {
    let key = Key::new(db, manifest);
    let targets = Digest::of_value(&overview(db, key).as_ref().ok());
    let name = format!("the targets or default members of {manifest}");
    let accepted = acceptance(db, key).iter().flatten().cloned();
    accepted.chain([(name, targets)])
}

/// A name in each folder above the root.
fn above_root(db: &dyn Db, name: &str) -> impl Iterator<Item = String> {
    (1..=db.depth()).map(move |steps| "../".repeat(steps) + name)
}

/// Whether a step asks `cargo metadata`, and may fail for what that says of any member.
fn judges_all_members(
    db: &dyn Db,
    used: &UsedCrates<'_>,
    step: &Cargo,
    recipe: &Recipe,
) -> Result<bool, PlanError> {
    let workspace = used.workspace;
    let words = step.args.iter().chain(recipe.env.iter().map(|it| &it.1));
    let arguments = Vec::from_iter(words.map(|it| it.string(&|_| Vec::new()))).join(" ");
    match step.subcommand.as_str() {
        // Its filters name packages and test programs.
        "nextest" => {
            let settings = join(path::parent(&workspace.manifest), NEXTEST_SETTINGS);
            Ok(arguments.contains('(') || db.file(&settings)?.is_some())
        }
        "clippy" => {
            let passed = recipe.pass_env.iter().map(String::as_str);
            let names = RUSTFLAGS
                .into_iter()
                .chain(passed.filter(|it| it.ends_with("RUSTFLAGS")));
            let flags = names.filter_map(|it| db.external(&External::Env(it.into())).ok()?);
            let arguments = Vec::from_iter(flags.chain([arguments])).join(" ");
            let lints_dependencies = !arguments.contains("--no-deps");
            let reached = used.reach().into_iter();
            let mut linted = reached.filter(|(_, user)| lints_dependencies || user.is_none());
            with_files(db, |files| {
                linted.any(|(it, _)| workspace.may_lint_manifests(files, it, &arguments))
            })
        }
        _ => Ok(false),
    }
}
