//! The features that each package gets when the whole workspace is built or tested at once.
//!
//! The manifests say which features turn on which others. Some of that is certain. The rest
//! depends on the platform, on an optional dependency being on, or on a downloaded package, whose
//! manifest is not at hand. A certain feature is recorded by its name, and an uncertain one by all
//! the rules that could turn it on. So equal records mean equal features on every platform.

use crate::link::ResolvedPackage;
use crate::manifest::{Manifest, ManifestDependency};
use crate::members::LocalPackage;
use graph_cache::Digest;
use std::collections::{BTreeMap, BTreeSet};

/// The feature that stands for being built at all.
const BUILT: &str = "";
/// The feature that stands for whatever a downloaded package turns on.
const UNKNOWN: &str = "*";

/// How one package comes by its features.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Features {
    pub(crate) digest: Digest,
    /// The packages whose uncertain features may turn on some of these.
    pub(crate) influenced_by: BTreeSet<usize>,
    /// The keys of its optional dependencies that may be on.
    optional: BTreeSet<String>,
}

/// What a command line says of features.
pub struct FeatureRequest<'a> {
    /// As in `--features`.
    pub names: Vec<&'a str>,
    pub defaults: bool,
    /// All that `--workspace` would turn on is on too.
    pub as_in_workspace: bool,
}

/// The optional dependencies that may be on in one build, by user and key.
pub struct OptionalDependencies(pub(crate) BTreeSet<(usize, String)>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Feature {
    package: usize,
    /// Build scripts and macros have features of their own.
    for_host: bool,
    name: String,
}

impl Feature {
    /// Another of the same package.
    fn beside(&self, name: &str) -> Self {
        Self {
            name: name.into(),
            ..*self
        }
    }

    /// The key of the optional dependency that it stands for.
    fn dependency(&self) -> Option<&str> {
        self.name.strip_prefix("dep:")
    }
}

/// A feature that another turns on, and the condition if there is one.
type Implication = (Feature, Option<String>);

/// By package. `dev` says whether dev-dependencies count.
pub(crate) fn resolve(
    locals: &[LocalPackage],
    packages: &[ResolvedPackage],
    dev: bool,
) -> Vec<Features> {
    let resolver = FeatureResolver {
        locals,
        packages,
        dev,
    };
    let members = (0..locals.len()).filter(|&package| locals[package].member);
    let roots = resolver.roots(members, true);
    let rules = resolver.possible(roots.clone());

    let (mut certain, mut pending) = (BTreeSet::new(), Vec::from_iter(&roots));
    while let Some(feature) = pending.pop() {
        if certain.insert(feature) {
            let unconditional = rules[feature].iter().filter(|rule| rule.1.is_none());
            pending.extend(unconditional.map(|(next, _)| next));
        }
    }

    // A package's index differs from tree to tree, so the records name it.
    let stable = |it: &Feature| {
        let ResolvedPackage { name, identity, .. } = &packages[it.package];
        Digest::of_value(&(name, identity, it.for_host, &it.name))
    };
    let mut all = Vec::from_iter(packages.iter().map(|_| Features::default()));
    let mut records = vec![BTreeSet::new(); packages.len()];
    for (feature, own) in &rules {
        let (cause, is_certain) = (stable(feature), certain.contains(feature));
        let optional = &mut all[feature.package].optional;
        optional.extend(feature.dependency().map(String::from));
        if is_certain {
            records[feature.package].insert((feature.for_host, &feature.name, None));
        }
        for (next, condition) in own.iter().filter(|(next, _)| !certain.contains(next)) {
            let rule = Some((cause, is_certain, condition));
            records[next.package].insert((next.for_host, &next.name, rule));
            let influences = &mut all[next.package].influenced_by;
            influences.extend((!is_certain).then_some(feature.package));
        }
    }
    for (features, record) in all.iter_mut().zip(records) {
        features.digest = Digest::of_value(&record);
    }
    all
}

/// Those that building `roots` may turn on. `in_workspace` is what [`resolve`] gave without dev-dependencies.
pub(crate) fn optional_dependencies(
    locals: &[LocalPackage],
    packages: &[ResolvedPackage],
    in_workspace: &[Features],
    roots: &[usize],
    request: &FeatureRequest<'_>,
) -> OptionalDependencies {
    let resolver = FeatureResolver {
        locals,
        packages,
        dev: false,
    };
    let (mut on, mut asked) = (BTreeSet::new(), Vec::new());
    for built in resolver.roots(roots.iter().copied(), false) {
        let manifest = &locals[built.package].manifest;
        let prefix = format!("{}/", manifest.name);
        let names = request.names.iter().copied().filter(|it| !it.is_empty());
        let bare = names.clone().filter_map(|it| it.strip_prefix(&prefix));
        let rules = resolver.rules_in(&built, manifest, names.chain(bare));
        asked.extend(rules.into_iter().map(|(feature, _)| feature));
    }
    if request.as_in_workspace {
        for (user, features) in in_workspace.iter().enumerate() {
            on.extend(features.optional.iter().map(|key| (user, key.clone())));
        }
    } else {
        asked.extend(resolver.roots(roots.iter().copied(), request.defaults));
    }
    for feature in resolver.possible(asked).keys() {
        on.extend(
            feature
                .dependency()
                .map(|key| (feature.package, key.into())),
        );
    }
    OptionalDependencies(on)
}

/// Makes rules conditional, since each is only half of a cause.
fn weak(rules: Vec<Implication>) -> impl Iterator<Item = Implication> {
    (rules.into_iter()).map(|(feature, platform)| (feature, Some(format!("{platform:?}?"))))
}

struct FeatureResolver<'a> {
    locals: &'a [LocalPackage],
    packages: &'a [ResolvedPackage],
    dev: bool,
}

impl FeatureResolver<'_> {
    /// What choosing some members turns on.
    fn roots(&self, members: impl Iterator<Item = usize>, defaults: bool) -> Vec<Feature> {
        let mut roots = Vec::new();
        for package in members {
            let manifest = &self.locals[package].manifest;
            for for_host in [false, manifest.has_macro] {
                let default = (defaults && manifest.has_feature("default")).then_some("default");
                roots.extend(default.into_iter().chain([BUILT]).map(|name| Feature {
                    package,
                    for_host,
                    name: name.into(),
                }));
            }
        }
        roots
    }

    /// All that some features may turn on, each with its rules.
    fn possible(&self, mut pending: Vec<Feature>) -> BTreeMap<Feature, Vec<Implication>> {
        let mut rules = BTreeMap::new();
        while let Some(feature) = pending.pop() {
            rules.entry(feature).or_insert_with_key(|feature| {
                let own = self.rules_of(feature);
                pending.extend(own.iter().map(|(next, _)| next.clone()));
                own
            });
        }
        rules
    }

    fn manifest(&self, package: usize) -> Option<&Manifest> {
        Some(&self.locals.get(package)?.manifest)
    }

    fn rules_of(&self, feature: &Feature) -> Vec<Implication> {
        let beside = |name: &str| feature.beside(name);
        let unknown = |feature| (feature, Some(UNKNOWN.to_owned()));
        let Some(manifest) = self.manifest(feature.package) else {
            if feature.name != UNKNOWN {
                return vec![unknown(beside(UNKNOWN))];
            }
            let used = self.packages[feature.package].dependencies.iter();
            let inside = |&package| Feature {
                package,
                ..beside(UNKNOWN)
            };
            return used.map(inside).map(unknown).collect();
        };
        if feature.name == UNKNOWN {
            let optional = manifest.dependencies.iter().filter(|it| it.optional);
            let names = manifest.features.keys().chain(optional.map(|it| &it.key));
            let names = names.map(String::as_str).chain([BUILT]);
            return names.map(beside).map(unknown).collect();
        }
        if feature.name == BUILT || feature.dependency().is_some() {
            let key = feature.dependency();
            let is_turned_on = |it: &ManifestDependency| it.optional.then_some(&*it.key) == key;
            let mut rules = self.requests(feature, is_turned_on, None);
            // `KEY?/NAME` takes effect once both its feature and the dependency are on.
            let values = manifest.features.values().flatten();
            for (_, name) in
                (values.filter_map(|it| it.split_once("?/"))).filter(|it| Some(it.0) == key)
            {
                rules.extend(weak(self.requests(feature, is_turned_on, Some(name))));
            }
            return rules;
        }
        let Some(values) = manifest.features.get(&feature.name) else {
            return vec![(beside(&format!("dep:{}", feature.name)), None)];
        };
        self.rules_in(feature, manifest, values.iter().map(String::as_str))
    }

    /// What the values in a feature's list turn on.
    fn rules_in<'v>(
        &self,
        feature: &Feature,
        manifest: &Manifest,
        values: impl Iterator<Item = &'v str>,
    ) -> Vec<Implication> {
        let beside = |name: &str| feature.beside(name);
        let mut rules = Vec::new();
        for value in values {
            let Some((key, name)) = value.split_once('/') else {
                rules.push((beside(value), None));
                continue;
            };
            let (is_weak, key) = (key.ends_with('?'), key.trim_end_matches('?'));
            for dependency in manifest.dependencies.iter().filter(|it| it.key == key) {
                let is_this = |it: &ManifestDependency| std::ptr::eq(it, dependency);
                let requests = self.requests(feature, is_this, Some(name));
                if !dependency.optional {
                    rules.extend(requests);
                } else if is_weak {
                    rules.extend(weak(requests));
                } else {
                    let platform = dependency.platform.clone();
                    rules.push((beside(&format!("dep:{key}")), platform.clone()));
                    rules.extend(manifest.has_feature(key).then(|| (beside(key), platform)));
                    rules.extend(requests);
                }
            }
        }
        rules
    }

    /// What a local package asks of some dependencies: one feature, or else all that it declares.
    fn requests(
        &self,
        user: &Feature,
        wanted: impl Fn(&ManifestDependency) -> bool,
        only: Option<&str>,
    ) -> Vec<Implication> {
        let local = &self.locals[user.package];
        let declared = local.manifest.dependencies.iter();
        let mut rules = Vec::new();
        for (dependency, packages) in declared.zip(&self.packages[user.package].declared) {
            // Cargo counts a member's dev-dependencies even where it is a build dependency.
            if !wanted(dependency) || dependency.dev && !(self.dev && local.member) {
                continue;
            }
            let names = match only {
                Some(name) => vec![name],
                None => (dependency.features.iter().map(String::as_str))
                    .chain([BUILT])
                    .collect(),
            };
            for &package in packages {
                let is_macro = self.manifest(package).is_some_and(|it| it.is_macro);
                let for_host = user.for_host || dependency.for_build || is_macro;
                for &name in &names {
                    // One package stands for all that the lock file does not list.
                    let name = match self.packages[package].name.is_empty() {
                        true => format!("{}/{name}", dependency.package),
                        false => name.to_owned(),
                    };
                    let feature = Feature {
                        package,
                        for_host,
                        name,
                    };
                    rules.push((feature, dependency.platform.clone()));
                }
            }
        }
        let exists = |it: &Feature| {
            let lacks_default = |manifest: &Manifest| !manifest.has_feature("default");
            it.name != "default" || !self.manifest(it.package).is_some_and(lacks_default)
        };
        rules.retain(|(feature, _)| exists(feature));
        rules
    }
}
