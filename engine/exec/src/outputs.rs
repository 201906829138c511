//! One action's part of an output folder: made ready, captured or cleared.

use crate::access::Relocation;
use crate::{Base, HostView};
use graph_action::layout::{OUT, ancestors, join, normalize, split};
use graph_action::{ActionError, ErrorContext, Outputs};
use graph_cache::Root;
use graph_cache::store::{
    CaptureError, Captured, Content, Output, capture_and_search, make_folders,
};
use graph_process::{clear_way, remove_output};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::{fs, io};

/// Makes the folders that its outputs go in.
pub fn prepare(root: &Root, outputs: &Outputs) -> Result<(), ActionError> {
    let Some(folder) = outputs.folder.strip_prefix(OUT) else {
        return Ok(());
    };
    let nested = outputs
        .declared()
        .map(|name| split(name).0)
        .filter(|it| !it.is_empty());
    let make = || {
        let out = root.join(&outputs.folder);
        let (package, name) = split(folder);
        if make_folders(out.parent().unwrap_or(&out), name).is_err() {
            fs::create_dir_all(root.join(OUT))?;
            make_folders(
                &root.join(OUT),
                &join(package.trim_start_matches('/'), name),
            )?;
        }
        nested.into_iter().try_for_each(|it| make_folders(&out, it))
    };
    make().cannot(format_args!("create `{}`", outputs.folder))
}

/// Removes what it wrote.
pub fn clear(root: &Root, outputs: &Outputs) -> Result<(), ActionError> {
    let folder = root.join(&outputs.folder);
    let clear = |name: &String| {
        clear_way(&folder, split(name).0).and_then(|()| remove_output(&folder.join(name)))
    };
    let cleared = match outputs.is_shared {
        _ if outputs.folder.is_empty() => Ok(()),
        true => outputs.declared().try_for_each(clear),
        false => remove_output(&folder),
    };
    cleared.cannot(format_args!("clear `{}`", outputs.folder))
}

/// Fails if an output that must appear has not.
pub fn check(root: &Root, outputs: &Outputs) -> Result<(), ActionError> {
    let is_absent =
        |name: &&String| fs::symlink_metadata(root.join(&outputs.folder).join(name)).is_err();
    outputs
        .required
        .iter()
        .find(is_absent)
        .map_or(Ok(()), |name| Err(missing(outputs, name)))
}

pub fn missing(outputs: &Outputs, name: &str) -> ActionError {
    let path = join(&outputs.folder, name);
    ActionError::Failed(format!(
        "it ended well, but did not make its output `{path}`"
    ))
}

/// Reads the outputs. Also returns the folders whose real paths they hold, which would lead another
/// checkout or another user back here.
pub fn capture(view: HostView<'_>) -> Result<(Captured, BTreeSet<Base>), ActionError> {
    let (host, outputs) = (view.host, &view.spec.outputs);
    let (location, folder) = (&host.location, host.root.join(&outputs.folder));
    let neighbours = view.neighbours();
    let of_checkout = neighbours.iter().chain([&location.root]);
    let of_checkout = of_checkout.chain(&location.linked_out);
    let others = [
        (Base::Home, &*host.home),
        (Base::Tools, &view.toolchain.folder),
    ];
    let paths = Relocation::new(of_checkout.map(|it| (Base::Work, &**it)).chain(others));
    let may_be_escaped = host.paths.fixed().filter(|_| outputs.may_be_read);
    let embedded_bases = Mutex::new(BTreeSet::from_iter(may_be_escaped));
    let search = |name: &str, part: &[u8]| {
        if outputs.may_be_read && outputs.depfile.as_deref() != Some(name) {
            let found = paths.found_in(part);
            embedded_bases.lock().extend(found);
        }
    };
    let present = outputs
        .optional
        .iter()
        .filter(|name| fs::symlink_metadata(folder.join(name)).is_ok());
    let own = outputs
        .is_shared
        .then(|| Vec::from_iter(outputs.required.iter().chain(present).cloned()));
    let captured =
        capture_and_search(&folder, own.as_deref(), &search).map_err(|error| match error {
            CaptureError::Missing(name) => missing(outputs, &name),
            CaptureError::Io { .. } => ActionError::Infrastructure(error.to_string()),
            _ => ActionError::Failed(error.to_string()),
        })?;
    // Where such a link leads depends on how deep the checkout lies.
    let leaves_the_root = |output: &Output| match &output.content {
        Content::Symlink { target } if !target.starts_with('/') => {
            let link = join(&outputs.folder, &output.path);
            normalize(&join(split(&link).0, target)).starts_with("..")
        }
        _ => false,
    };
    if captured.outputs.iter().any(leaves_the_root) {
        embedded_bases.lock().insert(Base::Work);
    }
    // The capture has made sure that no symlink is among these.
    let above = own.iter().flatten().flat_map(|name| ancestors(name));
    for name in BTreeSet::from_iter(above.chain([""])) {
        let path = join(&outputs.folder, name);
        reset_mode(&host.root.join(&path)).cannot(format_args!("set the mode of `{path}`"))?;
    }
    Ok((captured, embedded_bases.into_inner()))
}

/// A folder that only holds the outputs is none of them, so a result from the cache has it with the usual mode.
pub fn reset_mode(folder: &Path) -> io::Result<()> {
    match has_odd_mode(folder) {
        true => fs::set_permissions(folder, fs::Permissions::from_mode(Content::EXECUTABLE)),
        false => Ok(()),
    }
}

pub(crate) fn has_odd_mode(folder: impl AsRef<Path>) -> bool {
    let bits = Content::MODE_BITS & !libc::S_ISGID;
    fs::symlink_metadata(folder)
        .is_ok_and(|it| it.is_dir() && it.mode() & bits != Content::EXECUTABLE)
}
