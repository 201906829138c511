//! Which crates a target builds or names.

use super::ROOT_MANIFEST;
use super::queries::workspace;
use crate::gateway::Db;
use crate::layout::{normalize, split};
use crate::{Glob, PlanError};
use graph_crates::{
    CargoWorkspace, CratePurpose, FeatureRequest, OptionalDependencies, Subcommand,
};
use graph_kdl::{Body, Cargo, Diagnostic, Placeholder, Recipe, Span, Spanned, Step};

/// These bring in the dev-dependencies, whatever the subcommand.
const TEST_FLAGS: [&str; 4] = ["--test", "--bench", "--example", "--all-targets"];

/// The short options that take no value.
const SHORT_SWITCHES: [&str; 3] = ["-r", "-q", "-v"];

/// With these, any feature may be on.
const OPEN_FEATURES: [&str; 3] = ["--all-features", "--config", "-Z"];

pub(super) struct UsedCrates<'a> {
    pub workspace: &'a CargoWorkspace,
    pub roots: Vec<usize>,
    /// It may not be built, but gives features to those that are.
    pub chooser: Option<usize>,
    /// `None` for `direct-only`.
    pub purpose: Option<CratePurpose>,
    pub step: Option<&'a Cargo>,
    /// `None` if any may be on.
    optional: Option<OptionalDependencies>,
    /// The values of the step's options that may be files for Cargo to read.
    pub pointed_at: Vec<String>,
}

impl UsedCrates<'_> {
    /// Each crate, and the one through which it is reached.
    pub(super) fn reach(&self) -> Vec<(usize, Option<usize>)> {
        match self.purpose {
            Some(purpose) => self
                .workspace
                .reach(&self.roots, purpose, self.optional.as_ref()),
            None => self.roots.iter().map(|&root| (root, None)).collect(),
        }
    }

    /// Whether a crate that it reaches counts with its tests, benchmarks and examples.
    pub(super) fn may_read_tests(&self, index: usize) -> bool {
        let is_root = self.roots.binary_search(&index).is_ok();
        match self.step {
            // `cargo fmt --all` goes on to the path dependencies.
            Some(step) if takes_any_package(step) || step.subcommand == "fmt" => true,
            Some(_) => is_root && self.purpose == Some(CratePurpose::Tests),
            None => is_root,
        }
    }
}

/// Whether something other than a `cargo` step can start Cargo.
pub(super) fn has_cargo_tool(recipe: &Recipe) -> bool {
    let is_step = |step: &Step| matches!(step, Step::Cargo(_));
    // Every crate's targets get a `tools` line of `graph.kdl`, and seldom have a use for it.
    let is_plain = |step: &Step| matches!(step, Step::Cargo(it) if it.subcommand != "run");
    // A `cargo` step brings Cargo for the other steps too.
    let mentions = |step: &Step| {
        let is_in_word = |c: char| c.is_alphanumeric() || "-_./".contains(c);
        matches!(step, Step::Sh(it) if it.string(&|_| Vec::new()).split(|c| !is_in_word(c)).any(|it| it == "cargo"))
    };
    let (steps, programs) = (recipe.steps(), crate::programs(recipe));
    steps.iter().any(is_step) && steps.iter().any(mentions)
        || !matches!(&recipe.body, Body::Steps(steps) if steps.iter().all(is_plain))
            && programs.iter().any(|(it, _)| split(it).1 == "cargo")
}

/// Whether the crate graph gives this recipe anything.
pub(crate) fn is_used_by(recipe: &Recipe) -> bool {
    let is_cargo = |step: &Step| matches!(step, Step::Cargo(_));
    !recipe.crates.is_empty() || recipe.steps().iter().any(is_cargo) || has_cargo_tool(recipe)
}

/// Nothing tells which packages an alias or an installed subcommand takes.
pub(super) fn takes_any_package(step: &Cargo) -> bool {
    Subcommand::of(&step.subcommand) == Subcommand::Other
}

/// Whether the step itself may have Cargo take features from members that it does not build.
pub(super) fn asks_for_unification(step: &Cargo, recipe: &Recipe) -> bool {
    let names = recipe.env.iter().map(|it| it.0.clone());
    let mut words = flags_of(step).into_iter().chain(names);
    words.any(|it| {
        it.to_lowercase()
            .replace('_', "-")
            .contains("feature-unification")
    })
}

pub(super) fn uses<'a>(
    db: &'a dyn Db,
    recipe: &'a Recipe,
) -> Result<Vec<UsedCrates<'a>>, PlanError> {
    let mut uses = Vec::new();
    for step in recipe.steps() {
        if let Step::Cargo(cargo) = step {
            let mut used = of_step(db, cargo)?;
            if !has_cargo_tool(recipe) {
                used.optional = optional_dependencies(&used, cargo);
            }
            uses.push(used);
        }
    }
    for named in &recipe.crates {
        let of_steps = uses.iter().map(|used| used.workspace);
        let workspaces: Vec<_> = workspace(db, ROOT_MANIFEST)?
            .into_iter()
            .chain(of_steps)
            .collect();
        let (workspace, root) = find(&workspaces, &named.name)?;
        // A script that has Cargo may well run the tests.
        let purpose = if has_cargo_tool(recipe) {
            CratePurpose::Tests
        } else {
            CratePurpose::Library
        };
        uses.push(UsedCrates {
            workspace,
            roots: vec![root],
            chooser: None,
            purpose: (!named.direct_only).then_some(purpose),
            step: None,
            optional: None,
            pointed_at: Vec::new(),
        });
    }
    Ok(uses)
}

/// A step's arguments for Cargo itself, less those that hold a placeholder.
pub(super) fn flags_of(step: &Cargo) -> Vec<String> {
    flags_with(step, &[])
}

/// With these words for each placeholder, and with short options such as `-rp` taken apart.
fn flags_with(step: &Cargo, unknown: &[&str]) -> Vec<String> {
    let fill = |_: &Placeholder| Vec::from_iter(unknown.iter().map(|&it| it.to_owned()));
    let words = step.args.iter().flat_map(|arg| arg.words(&fill));
    let mut flags = Vec::new();
    for mut word in words.take_while(|word| word != "--") {
        while word.len() > 2 && SHORT_SWITCHES.iter().any(|it| word.starts_with(it)) {
            flags.push(format!("-{}", word.remove(1)));
        }
        flags.push(word);
    }
    flags
}

/// Those that a step's features may turn on, unless only Cargo can tell.
fn optional_dependencies(used: &UsedCrates<'_>, step: &Cargo) -> Option<OptionalDependencies> {
    // `affected --crates` goes by a crate's tests, and cannot know which features CI will ask for.
    if used.purpose != Some(CratePurpose::Library) {
        return None;
    }
    let words = flags_of(step);
    let flags = Vec::from_iter(words.iter().map(String::as_str));
    let is_open = |flag: &&str| OPEN_FEATURES.iter().any(|it| flag.starts_with(it));
    let has_placeholder = step.args.iter().any(|arg| !arg.placeholders().is_empty());
    if !Subcommand::of(&step.subcommand).compiles() || has_placeholder || flags.iter().any(is_open)
    {
        return None;
    }
    let lists = values_of(&flags, &["--features", "-F"]);
    let lists = lists.chain(step.features.iter().map(String::as_str));
    let request = FeatureRequest {
        names: lists.flat_map(|list| list.split([',', ' '])).collect(),
        defaults: !flags.contains(&"--no-default-features"),
        as_in_workspace: step.workspace_features,
    };
    (used.workspace).optional_dependencies(&used.roots, &request)
}

pub(super) fn of_step<'a>(db: &'a dyn Db, step: &'a Cargo) -> Result<UsedCrates<'a>, PlanError> {
    let words = flags_of(step);
    let flags = Vec::from_iter(words.iter().map(String::as_str));
    let (manifest, span) = match &step.manifest {
        Some(manifest) => (&*manifest.value, &manifest.span),
        None => (
            values_of(&flags, &["--manifest-path"])
                .next()
                .unwrap_or(ROOT_MANIFEST),
            &step.span,
        ),
    };
    let manifest = normalize(manifest);
    let workspace = workspace(db, &manifest)?.ok_or_else(|| no_manifest(&manifest, span))?;

    let roots = selected(workspace, &manifest, step, &flags)?;
    let builds_tests = flags
        .iter()
        .any(|flag| TEST_FLAGS.iter().any(|start| flag.starts_with(start)))
        || values_of(&flags, &["--profile"])
            .chain(step.profile.as_deref())
            .any(|name| matches!(name, "test" | "bench"));
    let purpose = if Subcommand::of(&step.subcommand).skips_tests() && !builds_tests {
        CratePurpose::Library
    } else {
        CratePurpose::Tests
    };
    let named = values_of(&flags, &["--config", "--config-file", "--target"]);
    let pointed_at = named
        .chain(step.target.as_deref())
        .filter(|it| !it.contains('='));
    Ok(UsedCrates {
        workspace,
        roots,
        chooser: workspace.chooser_of_features(&manifest),
        pointed_at: pointed_at.map(normalize).collect(),
        purpose: Some(purpose),
        step: Some(step),
        optional: None,
    })
}

/// The packages that a step's options choose, or more where only Cargo can tell.
fn selected(
    workspace: &CargoWorkspace,
    manifest: &str,
    step: &Cargo,
    flags: &[&str],
) -> Result<Vec<usize>, PlanError> {
    let matching = |pattern| -> Vec<usize> {
        let glob = Glob::new(pattern, &step.span);
        let matches = |name| glob.as_ref().is_ok_and(|it| it.matches(name));
        let members = workspace.members();
        members
            .filter(|&it| matches(&workspace.crates[it].name))
            .collect()
    };
    let mut roots = Vec::new();
    if let Some(package) = &step.package {
        roots.push(find(&[workspace], package)?.1);
    }
    let open = flags_with(step, &["*"]);
    let open = Vec::from_iter(open.iter().map(String::as_str));
    for spec in values_of(&open, &["--package", "-p"]) {
        match position(workspace, spec).map_or_else(|| matching(spec), |root| vec![root]) {
            named if named.is_empty() => roots.extend(workspace.members()),
            named => roots.extend(named),
        }
    }
    let whole = flags
        .iter()
        .any(|it| matches!(*it, "--workspace" | "--all"));
    // At the root, cargo-fmt does not heed `default-members`.
    let formats_all = step.subcommand == "fmt" && manifest == workspace.manifest;
    if takes_any_package(step) && whole
        || (takes_any_package(step) || formats_all) && roots.is_empty()
    {
        roots.extend(workspace.members());
    } else if whole {
        let excluded = Vec::from_iter(values_of(flags, &["--exclude"]).flat_map(matching));
        roots.extend(workspace.members().filter(|it| !excluded.contains(it)));
    } else if roots.is_empty() {
        roots = workspace.default_members(manifest);
    }
    roots.sort_unstable();
    roots.dedup();
    Ok(roots)
}

/// The values of an option, written `--name value`, `--name=value` or `-nvalue`.
fn values_of<'a>(flags: &[&'a str], names: &[&str]) -> impl Iterator<Item = &'a str> {
    (0..flags.len()).filter_map(move |at| {
        let rest = |name: &&str| {
            let rest = flags[at].strip_prefix(name)?;
            (rest.is_empty() || rest.starts_with('=') || !name.starts_with("--")).then_some(rest)
        };
        match names.iter().find_map(rest)? {
            "" => flags.get(at + 1).copied(),
            joined => Some(joined.trim_start_matches('=')),
        }
    })
}

/// A member wins over another local crate of its name.
fn position(workspace: &CargoWorkspace, spec: &str) -> Option<usize> {
    let name = spec.split_once('@').map_or(spec, |(name, _)| name);
    let named = (0..workspace.crates.len()).filter(|&index| workspace.crates[index].name == name);
    named.max_by_key(|&index| workspace.crates[index].member)
}

fn find<'a>(
    workspaces: &[&'a CargoWorkspace],
    name: &Spanned<String>,
) -> Result<(&'a CargoWorkspace, usize), Diagnostic> {
    let found = workspaces
        .iter()
        .find_map(|&workspace| Some((workspace, position(workspace, &name.value)?)));
    found.ok_or_else(|| {
        let Some(first) = workspaces.first() else {
            return no_manifest(ROOT_MANIFEST, &name.span);
        };
        let known = workspaces
            .iter()
            .flat_map(|workspace| &workspace.crates)
            .map(|own| &own.name);
        Diagnostic::new(
            format!(
                "there is no crate `{}` in the workspace of {}",
                name.value, first.manifest
            ),
            &name.span,
        )
        .help("a crate goes by the `name` under [package] in its manifest")
        .suggest(&name.value, known)
    })
}

fn no_manifest(manifest: &str, span: &Span) -> Diagnostic {
    Diagnostic::new(format!("there is no file `{manifest}`"), span).help(
        "for a Cargo workspace elsewhere, give the `cargo` step its `manifest=\"path/Cargo.toml\"`",
    )
}

/// Whether one of its Cargo steps puts programs or libraries in `{{out}}`.
pub fn makes_artifacts(recipe: &Recipe) -> bool {
    recipe.steps().iter().any(|step| match step {
        Step::Cargo(step) => Subcommand::of(&step.subcommand)
            .makes_artifacts(flags_of(step).iter().any(|it| it == "--no-run")),
        _ => false,
    })
}
