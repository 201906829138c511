//! Whether `Cargo.lock` is what Cargo would write.

use super::Doubts;
use crate::config::CargoConfig;
use crate::lock::{LockedPackage, Lockfile};
use crate::manifest::{Manifest, ManifestDependency};
use crate::members::LocalPackage;
use std::collections::{BTreeMap, BTreeSet};
use toml::Value;

/// For each package whose entry is wrong, the names at fault.
pub(crate) fn lock_mistakes<'a>(
    locals: &'a [LocalPackage],
    lock: &'a Lockfile,
    config: &CargoConfig,
) -> BTreeMap<&'a str, BTreeSet<&'a str>> {
    let mut mistakes = BTreeMap::<_, BTreeSet<_>>::new();
    let mut add =
        |name: &'a str, culprit: &'a str| _ = mistakes.entry(name).or_default().insert(culprit);
    let entry_of = |own: &Manifest| {
        let entry = lock.local(&own.name, &own.version);
        entry.filter(|&it| lock.packages[it].version == own.version)
    };
    let mut pending = Vec::new();
    for own in locals.iter().filter(|it| it.member).map(|it| &it.manifest) {
        let Some(entry) = entry_of(own) else {
            add(&own.name, &own.name);
            continue;
        };
        pending.push(entry);
        let locked = lock.dependencies(entry).into_iter();
        let locked = Vec::from_iter(locked.map(|it| &lock.packages[it]));
        for wanted in &own.dependencies {
            if !locked.iter().any(|it| is_for(wanted, it, config)) {
                add(&own.name, &wanted.package);
            }
        }
        for it in locked {
            if !(own.dependencies.iter()).any(|wanted| is_for(wanted, it, config)) {
                add(&own.name, &it.name);
            }
        }
    }
    let mut is_reached = vec![false; lock.packages.len()];
    while let Some(entry) = pending.pop() {
        if !std::mem::replace(&mut is_reached[entry], true) {
            pending.extend(lock.dependencies(entry));
        }
    }
    let on_disk = BTreeSet::from_iter(locals.iter().filter_map(|it| entry_of(&it.manifest)));
    for (entry, it) in lock.packages.iter().enumerate() {
        if !is_reached[entry] || it.source.is_none() && !on_disk.contains(&entry) {
            add(&it.name, &it.name);
        }
        lock.dangling(entry).for_each(|name| add(&it.name, name));
    }
    mistakes
}

fn is_for(wanted: &ManifestDependency, it: &LockedPackage, config: &CargoConfig) -> bool {
    let is_patched = || config.patches.iter().any(|patch| patch.package == it.name);
    let has_source = || match &it.source {
        None => wanted.folder.is_some(),
        Some(source) => {
            wanted.folder.is_none()
                && source.starts_with("git+") == wanted.declaration.contains_key("git")
        }
    };
    it.name == wanted.package && wanted.accepts(&it.version) && (has_source() || is_patched())
}

/// Only a downloaded manifest tells whether its package's entry is right, and which dependencies a
/// feature turns on. So each such entry is in doubt, and so are any features but the default.
pub(crate) fn lock_doubts(locals: &[LocalPackage], lock: &Lockfile, doubts: &mut Doubts) {
    let members = locals.iter().filter(|it| it.member);
    let members = BTreeSet::from_iter(members.map(|it| &it.manifest.folder));
    let mut asked = BTreeMap::<_, BTreeSet<&str>>::new();
    for LocalPackage { manifest, member } in locals {
        if !member {
            doubts.add(&manifest.digest);
        }
        let is_member = |it: &ManifestDependency| it.folder.iter().any(|it| members.contains(it));
        for it in manifest.dependencies.iter().filter(|it| !is_member(it)) {
            if !lock.exists {
                doubts.add(&(&it.key, &it.declaration));
            }
            let forwarded = manifest.features.values().flatten().filter_map(|value| {
                let (key, feature) = value.split_once('/')?;
                (key.trim_end_matches('?') == it.key).then_some(feature)
            });
            // Two requirements may be met by two versions, each with features of its own.
            let requirement = it.requirement.as_ref().map(ToString::to_string);
            let versions = lock.named(&it.package).count();
            let features = asked.entry((&it.package, requirement.filter(|_| versions > 1)));
            (features.or_default()).extend(it.features.iter().map(String::as_str).chain(forwarded));
        }
    }
    for (package, features) in asked {
        if !features.iter().eq(&["default"]) {
            doubts.add(&(package, features));
        }
    }
    for (entry, it) in lock.packages.iter().enumerate() {
        if it.source.is_some() || it.checksum.is_some() {
            let used = lock.dependencies(entry).into_iter();
            let used = used.map(|it| &lock.packages[it]);
            let used = BTreeSet::from_iter(used.map(|it| (&it.name, it.identity())));
            doubts.add(&(it.identity(), &it.name, used));
        }
    }
    // An older Cargo refuses a newer format. A missing file counts as the one that Cargo will write.
    let is_usual = !lock.exists || lock.version.as_ref().and_then(Value::as_integer) == Some(4);
    let version = (!is_usual).then_some(&lock.version);
    doubts.add(&(version, &lock.patch, &lock.metadata));
}
