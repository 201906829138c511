//! Target files to targets, and the form in which a package is saved.

use crate::documents::{self, Gateway};
use crate::gateway::{Db, Key};
use crate::head::encode_head;
use crate::layout::package_file;
use crate::root_file::{root, root_document};
use crate::{PlanError, crates};
use graph_cache::{Digest, Packed};
use graph_kdl::{Package, Target};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A package's targets, sorted, each with its name. `None` if there is no such package.
type Named<T> = Result<Option<Package<(String, T)>>, PlanError>;

/// Each target as an encoded [`Head`](crate::Head), which takes a tenth of the memory, with its `secret-env`.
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
