//! Whether the local packages fit each other.

use super::Doubts;
use crate::CargoWorkspace;
use crate::manifest::{Manifest, ManifestDependency, flattened};
use std::collections::BTreeSet;

pub(super) fn doubts(workspace: &CargoWorkspace, doubts: &mut Doubts) {
    let mut names = BTreeSet::new();
    for local in &workspace.locals {
        let own = &local.manifest;
        if !names.insert(&own.name) {
            doubts.add(&("twice", &own.name));
        }
        let mut values = own.features.values().flatten();
        if !(own.dependencies.iter()).all(|it| fits(workspace, own, it))
            || !values.all(|value| can_turn_on(workspace, own, value))
            || !optional_can_be_on(own)
            || own.features.iter().any(|(name, all)| all.contains(name))
        {
            doubts.add(&(own.digest, own.dev_digest));
            let used = own.dependencies.iter();
            let used = used.filter_map(|it| local_of(workspace, it));
            used.for_each(|it| doubts.add(&it.digest));
        }
    }
    for index in in_or_above_a_cycle(workspace) {
        doubts.add(&("cycle", workspace.crates[index].digest));
    }
}

fn local_of<'a>(workspace: &'a CargoWorkspace, it: &ManifestDependency) -> Option<&'a Manifest> {
    Some(&workspace.locals[workspace.in_folder(it.folder.as_ref()?)?].manifest)
}

fn fits(workspace: &CargoWorkspace, user: &Manifest, it: &ManifestDependency) -> bool {
    let mut namesakes = user.dependencies.iter().filter(|other| other.key == it.key);
    // Only a `default` that is implied may be missing.
    let written = flattened(it.declaration.get("features"));
    namesakes.all(|other| other.folder == it.folder)
        && local_of(workspace, it).is_none_or(|used| {
            used.name == it.package
                && it.accepts(&used.version)
                && written
                    .iter()
                    .filter_map(|it| it.as_str())
                    .all(|name| used.has_feature(name))
        })
}

/// For one of the values of a feature.
fn can_turn_on(workspace: &CargoWorkspace, own: &Manifest, value: &str) -> bool {
    let named = |key| own.dependencies.iter().filter(move |it| it.key == key);
    let Some((written, feature)) = value.split_once('/') else {
        return match value.strip_prefix("dep:") {
            Some(key) => named(key).any(|it| it.optional),
            None => own.has_feature(value),
        };
    };
    let key = written.strip_suffix('?').unwrap_or(written);
    let mut used = named(key).filter_map(|it| local_of(workspace, it));
    !feature.contains('/')
        && named(key).any(|it| it.optional || key == written)
        && used.all(|it| it.has_feature(feature))
}

/// A feature that takes an optional dependency's name leaves it to others to turn that on.
fn optional_can_be_on(own: &Manifest) -> bool {
    let is_named = |key: &str| {
        let mut values = own.features.values().flatten();
        values.any(|it| it.strip_prefix("dep:") == Some(key))
    };
    let mut optional = own.dependencies.iter().filter(|it| it.optional);
    optional.all(|it| !own.features.contains_key(&it.key) || is_named(&it.key))
}

fn in_or_above_a_cycle(workspace: &CargoWorkspace) -> impl Iterator<Item = usize> {
    let count = workspace.crates.len();
    let (mut users, mut waits_for) = (vec![Vec::new(); count], vec![0; count]);
    for (user, waits_for) in waits_for.iter_mut().enumerate() {
        for used in workspace.edges(user, false).filter(|&used| used < count) {
            users[used].push(user);
            *waits_for += 1;
        }
    }
    let mut ready = Vec::from_iter((0..count).filter(|&index| waits_for[index] == 0));
    while let Some(used) = ready.pop() {
        for &user in &users[used] {
            waits_for[user] -= 1;
            ready.extend((waits_for[user] == 0).then_some(user));
        }
    }
    (0..count).filter(move |&index| waits_for[index] > 0)
}
