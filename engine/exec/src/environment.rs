//! What an action finds around it: its variables, and what the sandbox lets it use.

use crate::record::Folders;
use crate::toolchain::all_links;
use crate::{HostView, Job, OWN_PROGRAM, SYSTEM_PATH};
use graph_action::Origin;
use graph_cache::store::Content;
use graph_process::{JobSlots, Rules};
use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

/// Names the root to unconfined actions, where a `graph` would otherwise wait for its own parent.
pub const BUILDING: &str = "GRAPH_BUILDING";

/// The whole environment of a `build` or a `test`.
pub(crate) fn environment(
    job: &Job<'_>,
    root: &str,
    temp: &str,
    slots: &JobSlots,
) -> BTreeMap<String, String> {
    let is_confined = job.spec.policy.confined;
    let own = [("HOME", temp), ("TMPDIR", temp)]
        .into_iter()
        .chain((!is_confined).then_some((BUILDING, root)));
    let mut all = BTreeMap::from_iter(own.map(|(name, value)| (name.to_owned(), value.to_owned())));
    all.extend([slots.variable()]);
    all.extend(job.toolchain.env.clone());
    all.extend(
        job.secrets
            .iter()
            .chain(&job.spec.env)
            .chain(job.board.iter().flat_map(|it| &it.env))
            .cloned(),
    );
    // This alone gives UTF-8, and loading the other categories would slow every start.
    if ["LANG", "LC_ALL", "LC_CTYPE"]
        .iter()
        .all(|name| !all.contains_key(*name))
    {
        all.insert("LC_CTYPE".to_owned(), "C.UTF-8".to_owned());
    }
    // A declared `PATH` goes before the tools, and does not hide them.
    let callers = callers_path(is_confined);
    let usual = [job.toolchain.folder.clone(), SYSTEM_PATH.to_owned()];
    let path = Vec::from_iter(all.remove("PATH").into_iter().chain(usual).chain(callers));
    all.insert("PATH".to_owned(), path.join(":"));
    all
}

/// Outside the sandbox, it ends an action's `PATH`.
pub(crate) fn callers_path(is_confined: bool) -> Option<String> {
    env::var("PATH").ok().filter(|_| !is_confined)
}

/// `readable` are further paths that it may read.
pub(crate) fn rules(
    view: HostView<'_>,
    job: &Job<'_>,
    folders: &Folders,
    readable: &[String],
    is_traced: bool,
) -> Rules {
    let (location, spec) = (&view.host.location, job.spec);
    let mut read = Vec::from_iter(view.readable_inputs().chain(readable.iter().cloned()));
    read.extend(
        job.toolchain
            .readable
            .iter()
            .filter(|it| !view.host.system.contains(it.as_ref()))
            .cloned(),
    );
    if is_traced {
        // The tracer hides all but the inputs, which spares each action a rule for each of those.
        read.extend(location.linked_out.iter().chain([&location.root]).cloned());
    } else {
        // A rule follows a symlink, and the folder of an empty source may hold what git ignores.
        let files = spec
            .inputs
            .iter()
            .filter(|input| matches!(input.content, Content::File { .. }));
        // A folder with another mode may be an input only for that.
        let usual = Content::Folder {
            mode: Content::EXECUTABLE,
        };
        let is_whole = |input: &&graph_action::Input| {
            input.content == usual && matches!(input.origin, Origin::Output(_))
        };
        read.extend(
            files
                .chain(spec.inputs.iter().filter(is_whole))
                .map(|it| location.absolute(it.real_path())),
        );
        read.push(all_links(location));
    }
    let write = [&folders.out]
        .into_iter()
        .chain(&folders.copy)
        .chain(&folders.cargo)
        .chain(&folders.incremental);
    let mut rules = Rules {
        read: read
            .into_iter()
            .map(PathBuf::from)
            .chain([OWN_PROGRAM.clone()])
            .collect(),
        write: write.map(PathBuf::from).collect(),
        devices: Vec::from_iter(spec.policy.kvm.then(|| "/dev/kvm".into())),
        network: spec.policy.network,
        // A traced action has shared memory of its own.
        shared_memory: spec.policy.network || !is_traced,
    };
    for path in job.board.iter().flat_map(|board| &board.paths) {
        let leads_to_device =
            |path: &Path| path.starts_with("/dev") && !path.starts_with("/dev/pts");
        if path.is_dir() || path.is_file() {
            rules.write.push(path.clone());
        } else if leads_to_device(path) || path.canonicalize().is_ok_and(|it| leads_to_device(&it))
        {
            // A USB port is a new file each time that it appears, and a rule needs one that is there.
            rules.devices.push("/dev".into());
        } else {
            rules.devices.push(path.clone());
        }
    }
    rules
}
