//! Target files to targets, and the flat form in which a package is saved.

use crate::body::{has_outputs, mentions};
use crate::documents::{self, Gateway};
use crate::gateway::{Db, Key};
use crate::layout::{ROOT_FILE, package_file, split_label};
use crate::{PlanError, crates};
use graph_cache::{Digest, Hasher, Packed, encode};
use graph_kdl::{Body, Document, Kind, Package, RootFile, Target};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

fn root_document(db: &dyn Db) -> Result<Option<&Document>, PlanError> {
    let document = documents::document(db, Key::new(db, ROOT_FILE)).as_ref();
    document.map(Option::as_ref).map_err(Clone::clone)
}

#[salsa::tracked]
pub(crate) fn root(db: &dyn Db) -> Result<RootFile, PlanError> {
    Ok(RootFile::load(
        root_document(db)?,
        db.overrides(),
        &Gateway(db),
    )?)
}

/// A package's targets, sorted, each with its name. `None` if there is no such package.
type Named<T> = Result<Option<Package<(String, T)>>, PlanError>;

/// Each target as an encoded [`Head`], which takes a tenth of the memory, with its `secret-env`.
#[salsa::tracked]
pub(crate) fn package<'db>(db: &'db dyn Db, name: Key<'db>) -> Named<(Box<[u8]>, Vec<String>)> {
    let settings = Digest::of_value(&root(db).as_ref().map_err(Clone::clone)?.settings.crates);
    read(db, name.text(db), |target| {
        (
            encode_head(&target, &settings).into(),
            target.recipe.secret_env,
        )
    })
}

/// Each target with its places, for messages.
#[salsa::tracked]
pub(crate) fn declared<'db>(db: &'db dyn Db, name: Key<'db>) -> Named<Arc<Target>> {
    read(db, name.text(db), Arc::new)
}

fn read<T>(db: &dyn Db, name: &str, keep: impl Fn(Target) -> T) -> Named<T> {
    let root = root(db).as_ref().map_err(Clone::clone)?;
    let document = match name {
        "" => root_document(db)?.cloned(),
        _ => documents::parse(db, &package_file(name))?,
    };
    let mut mistake = Ok(());
    let adds_settings = crates::settings_add_to_recipes(&root.settings);
    let mut finish = |mut target: Target| {
        if adds_settings && mistake.is_ok() {
            mistake = crates::add_to_recipe(db, &mut target.recipe);
        }
        (target.label.name.clone(), keep(target))
    };
    let mut package = document
        .map(|document| root.load_package(name, &document, &Gateway(db), &mut finish))
        .transpose()?;
    for target in crates::implicit_targets(db, name)? {
        let empty = || Package {
            targets: Vec::new(),
            variables: Vec::new(),
            includes: Vec::new(),
        };
        package
            .get_or_insert_with(empty)
            .targets
            .push(finish(target));
    }
    if let Some(package) = &mut package {
        // The sort is stable, so a declared target wins over the implicit one of its name.
        package.targets.sort_by(|a, b| a.0.cmp(&b.0));
        package.targets.dedup_by(|a, b| a.0 == b.0);
    }
    mistake.map(|()| package)
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedPackage<'a, H = Packed<'a>> {
    #[serde(borrow)]
    pub variables: Vec<&'a str>,
    /// What its targets' `secret-env` name.
    pub secret_variables: Vec<String>,
    pub heads: Vec<H>,
}

/// What the graph needs of a target, read in place. The rest stays packed until it has to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head<'a> {
    pub label: &'a str,
    pub kind: Kind,
    pub tags: Vec<&'a str>,
    /// Whether it writes to an output folder.
    pub has_outputs: bool,
    /// Changes with anything in a target file that could change its sources or its result.
    pub definition: &'a Digest,
    /// With spaces between them.
    mentions: &'a str,
    pub(crate) packed: Packed<'a>,
}

impl<'a> Head<'a> {
    pub fn package(&self) -> &'a str {
        split_label(self.label).0
    }

    pub fn name(&self) -> &'a str {
        split_label(self.label).1
    }

    /// The labels and wildcard patterns that it names, sorted.
    pub(crate) fn mentions(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.mentions.split_ascii_whitespace()
    }

    /// The parts of a `fetch`'s URL that must be neither saved nor shown.
    pub fn secrets(&self) -> Vec<String> {
        match (self.kind == Kind::Fetch).then(|| self.target().recipe.body) {
            Some(Body::Fetch(fetch)) => fetch.secrets().map(Into::into).collect(),
            _ => Vec::new(),
        }
    }

    /// The declaration, without its places.
    pub fn target(&self) -> Target {
        self.packed.unpack()
    }
}

/// `settings` is the digest of the settings that sources depend on.
fn encode_head(target: &Target, settings: &Digest) -> Vec<u8> {
    let mut mentions: Vec<String> = mentions(target)
        .iter()
        .map(|(pattern, _)| pattern.to_string())
        .collect();
    mentions.sort_unstable();
    mentions.dedup();
    let packed = encode(target);
    encode(&Head {
        label: &target.label.to_string(),
        kind: target.kind,
        tags: target.tags.iter().map(String::as_str).collect(),
        has_outputs: has_outputs(target),
        definition: &Hasher::default().digest(settings).field(&packed).finish(),
        mentions: &mentions.join(" "),
        packed: Packed(&packed),
    })
}
