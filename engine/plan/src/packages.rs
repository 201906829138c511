//! Target files to targets, and the flat form in which a package is saved.

use crate::body::{has_outputs, mentions};
use crate::gateway::{Db, Key};
use crate::layout::{ROOT_FILE, package_file, split_label};
use crate::{PlanError, crates};
use graph_cache::{Digest, Hasher, Packed, encode};
use graph_kdl::{Document, Kind, Package, Root, Target};
use serde::{Deserialize, Serialize, Serializer};

#[salsa::tracked]
fn root_document(db: &dyn Db) -> Result<Option<Document>, PlanError> {
    parse(db, ROOT_FILE)
}

fn parse(db: &dyn Db, path: &str) -> Result<Option<Document>, PlanError> {
    Ok(db
        .file(path)?
        .map(|bytes| graph_kdl::parse(path, &bytes))
        .transpose()?)
}

#[salsa::tracked]
pub(crate) fn root(db: &dyn Db) -> Result<Root, PlanError> {
    Ok(Root::new(
        root_document(db).as_ref().map_err(Clone::clone)?.as_ref(),
        db.overrides(),
    )?)
}

/// The targets of a package, sorted by name. `None` if there is no such package.
#[salsa::tracked]
pub(crate) fn package<'db>(db: &'db dyn Db, name: Key<'db>) -> Result<Option<Package>, PlanError> {
    let name = name.text(db);
    let root = root(db).as_ref().map_err(Clone::clone)?;
    let parsed;
    let document = if name.is_empty() {
        root_document(db).as_ref().map_err(Clone::clone)?
    } else {
        parsed = parse(db, &package_file(name))?;
        &parsed
    };
    let mut package = document
        .as_ref()
        .map(|document| root.package(name, document))
        .transpose()?;
    let implicit = crates::implicit_targets(db, name)?;
    if !implicit.is_empty() {
        let empty = || Package {
            targets: Vec::new(),
            variables: Vec::new(),
        };
        package.get_or_insert_with(empty).targets.extend(implicit);
    }
    if let Some(package) = &mut package {
        // The sort is stable, so a declared target wins over the implicit one of its name.
        package
            .targets
            .sort_by(|a, b| a.label.name.cmp(&b.label.name));
        package.targets.dedup_by(|a, b| a.label == b.label);
        crates::add_settings(db, &mut package.targets)?;
    }
    Ok(package)
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedPackage<Name, Heads> {
    pub variables: Vec<Name>,
    pub heads: Heads,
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
    pub definition: Digest,
    /// Labels and wildcard patterns.
    pub(crate) mentions: Vec<&'a str>,
    packed: Packed<'a>,
}

impl<'a> Head<'a> {
    pub fn package(&self) -> &'a str {
        split_label(self.label).0
    }

    pub fn name(&self) -> &'a str {
        split_label(self.label).1
    }

    /// The declaration, without its places.
    pub fn target(&self) -> Target {
        self.packed.unpack()
    }
}

/// Serialises targets as a list of [`Head`]s.
pub(crate) struct AsHeads<'a> {
    pub targets: &'a [Target],
    /// The digest of the settings that sources depend on.
    pub settings: Digest,
}

impl Serialize for AsHeads<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(
            self.targets
                .iter()
                .map(|target| AsHead(target, &self.settings)),
        )
    }
}

struct AsHead<'a>(&'a Target, &'a Digest);

impl Serialize for AsHead<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(target, settings) = self;
        let mut mentions: Vec<String> = mentions(target)
            .iter()
            .map(|(pattern, _)| pattern.to_string())
            .collect();
        mentions.sort_unstable();
        mentions.dedup();
        let head = Head {
            label: &target.label.to_string(),
            kind: target.kind,
            tags: target.tags.iter().map(String::as_str).collect(),
            has_outputs: has_outputs(target),
            definition: Hasher::default()
                .digest(settings)
                .field(encode(&(target.kind, &target.recipe)))
                .finish(),
            mentions: mentions.iter().map(String::as_str).collect(),
            packed: Packed(&encode(target)),
        };
        head.serialize(serializer)
    }
}
