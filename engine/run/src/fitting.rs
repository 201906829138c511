//! A kit's tools, put on `PATH` and opened in the sandbox.

use crate::error::{Context, Halt};
use crate::machine::Started;
use crate::toolbox::{Found, Kit};
use graph_cache::{Digest, encode};
use graph_plan::layout::{STATE, split};
use graph_process::Programs;
use graph_tools::{Tool, is_c_compiler};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

/// A compiler writes `$PWD` into its debug data, so this keeps the checkout's path out. Only
/// compilers get it: a shell that believed it would lose its way at the first `cd`.
pub(crate) const NEUTRAL_PWD: &str = "/proc/self/cwd";

/// A kit, made ready for use.
pub(crate) struct Fitting {
    /// Each name on `PATH`, first come first served.
    links: Vec<(String, PathBuf)>,
    pub env: Vec<(String, String)>,
    pub runnable: Vec<PathBuf>,
    /// The folders of links that `PATH` names.
    pub folders: Vec<PathBuf>,
    programs: OnceLock<Result<Programs, Halt>>,
}

impl Fitting {
    pub(crate) fn new(kit: &Kit<'_>, root: &Path, started: &Started) -> Result<Self, Halt> {
        let tools: Vec<Tool> = kit.tools.iter().map(Found::tool).collect();
        let system = kit.system.as_ref().map(Found::tool).unwrap_or_default();
        let scripts = kit
            .wants
            .scripts
            .iter()
            .map(|path| (split(path).1.to_owned(), root.join(path)));
        // What was asked for comes before what another tool brings.
        let asked = tools.iter().flat_map(|tool| tool.links.first());
        let own: Vec<_> = scripts
            .chain(
                asked
                    .chain(tools.iter().flat_map(|tool| &tool.links))
                    .cloned(),
            )
            .collect();
        // `PATH` cannot name a folder with a colon.
        let parent = match root.to_string_lossy().contains(':') {
            true => started.scratch.path().join("bin"),
            false => root.join(STATE).join("bin"),
        };
        let folders = [&own, &system.links].map(|links| link_folder(&parent, links));
        let folders = folders
            .into_iter()
            .collect::<io::Result<Vec<_>>>()
            .cannot(format_args!("write to `{STATE}`"))?;
        let all = || tools.iter().chain([&system]);
        let mut runnable: Vec<PathBuf> = all().flat_map(|tool| tool.runnable.clone()).collect();
        runnable.push(folders[0].clone());
        Ok(Self {
            programs: OnceLock::new(),
            env: all().flat_map(|tool| tool.env.clone()).collect(),
            links: own.into_iter().chain(system.links).collect(),
            runnable,
            folders,
        })
    }

    pub(crate) fn programs(&self, started: &Started) -> Result<&Programs, Halt> {
        let prepare = || {
            started
                .sandbox
                .programs(&self.runnable)
                .cannot("set up the sandbox")
        };
        self.programs
            .get_or_init(prepare)
            .as_ref()
            .map_err(Clone::clone)
    }

    pub(crate) fn program(&self, name: &str) -> Option<&Path> {
        self.links
            .iter()
            .find(|(link, _)| link == name)
            .map(|(_, path)| &**path)
    }
}

/// A folder that holds just these programs, named by their digest, so that it is made once.
fn link_folder(parent: &Path, links: &[(String, PathBuf)]) -> io::Result<PathBuf> {
    let folder = parent.join(&Digest::of(encode(links)).to_string()[..16]);
    if folder.exists() {
        return Ok(folder);
    }
    fs::create_dir_all(parent)?;
    let draft = tempfile::tempdir_in(parent)?;
    for (name, program) in links {
        let link = draft.path().join(name);
        if link.symlink_metadata().is_ok() {
            continue;
        } else if is_c_compiler(name) {
            let program = crate::action::quoted(&program.to_string_lossy());
            fs::write(
                &link,
                format!("#!/bin/sh\nPWD={NEUTRAL_PWD} exec {program} \"$@\"\n"),
            )?;
            fs::set_permissions(&link, fs::Permissions::from_mode(0o755))?;
        } else {
            symlink(program, link)?;
        }
    }
    fs::set_permissions(draft.path(), fs::Permissions::from_mode(0o755))?;
    // Another thread may have made the same one.
    fs::rename(draft.path(), &folder)
        .or_else(|error| if folder.exists() { Ok(()) } else { Err(error) })?;
    Ok(folder)
}
