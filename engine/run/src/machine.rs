//! What it takes to start processes, set up when the first action has to run.

use crate::boards::Desk;
use crate::checkout::Lock;
use crate::error::{Context, Halt};
use crate::toolbox::{Found, Kit, Once};
use graph_cache::{Digest, encode};
use graph_plan::layout::{STATE, split};
use graph_process::{JobSlots, Programs, Sandbox, Scratch, Slot, Sweeper};
use graph_tools::Tool;
use std::os::fd::AsFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};
use std::{env, fs, io, process};

/// A compiler writes `$PWD` into its debug data, so this keeps the checkout's path out. Only
/// compilers get it: a shell that believed it would lose its way at the first `cd`.
pub(crate) const NEUTRAL_PWD: &str = "/proc/self/cwd";

pub(crate) static OWN_PROGRAM: LazyLock<PathBuf> =
    LazyLock::new(|| env::current_exe().unwrap_or_else(|_| "graph".into()));

pub(crate) struct Machine<'a> {
    root: &'a Path,
    pub lock: Option<&'a Lock>,
    pub desk: Desk,
    pub slots: JobSlots,
    started: OnceLock<Result<Started, Halt>>,
    fittings: Once<Digest, Result<Arc<Fitting>, Halt>>,
}

pub(crate) struct Started {
    pub sandbox: Sandbox,
    _sweeper: Option<Sweeper>,
    pub scratch: Scratch,
}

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

/// What a worker keeps between actions.
#[derive(Default)]
pub(crate) struct Bench {
    slot: Option<Slot>,
    is_used: bool,
}

impl Bench {
    /// With an empty temporary folder.
    pub(crate) fn slot(&mut self, started: &Started) -> Result<&mut Slot, Halt> {
        self.tidy()?;
        let slot = self
            .slot
            .take()
            .map_or_else(|| Slot::new(&started.scratch), Ok);
        self.is_used = true;
        Ok(self.slot.insert(slot.cannot("make a temporary folder")?))
    }

    /// Empties the temporary folder.
    pub(crate) fn tidy(&mut self) -> Result<(), Halt> {
        if let Some(slot) = self.slot.as_mut().filter(|_| self.is_used) {
            slot.reset().cannot("empty a temporary folder")?;
        }
        self.is_used = false;
        Ok(())
    }
}

impl<'a> Machine<'a> {
    pub(crate) fn new(
        root: &'a Path,
        jobs: Option<usize>,
        lock: Option<&'a Lock>,
    ) -> io::Result<Self> {
        Ok(Self {
            root,
            lock,
            desk: Desk::default(),
            slots: JobSlots::new(jobs)?,
            started: OnceLock::new(),
            fittings: Once::default(),
        })
    }

    pub(crate) fn started(&self, warn: impl Fn(&str)) -> Result<&Started, Halt> {
        let start = || {
            let scratch = Scratch::new().cannot("make a temporary folder")?;
            let mut sweep = process::Command::new(&*OWN_PROGRAM);
            sweep.args(["internal", "sweep"]);
            let sweeper = self
                .lock
                .map(|lock| Sweeper::start(sweep, &scratch, lock.0.as_fd()))
                .transpose();
            let sandbox = Sandbox::new(self.root).cannot("set up the sandbox")?;
            if !sandbox.is_enforced() {
                warn(
                    "this kernel lacks Landlock ABI 2, so actions run unconfined: their results are kept apart and never uploaded",
                );
            }
            if self.slots.is_cut_off() {
                warn("make did not share its job slots: start the recipe with `+`, or pass `-j`");
            }
            Ok(Started {
                sandbox,
                _sweeper: sweeper.cannot("start the sweeper")?,
                scratch,
            })
        };
        self.started
            .get_or_init(start)
            .as_ref()
            .map_err(Clone::clone)
    }

    pub(crate) fn fit(&self, kit: &Kit<'_>, started: &Started) -> Result<Arc<Fitting>, Halt> {
        self.fittings.get(Digest::of_value(&kit.wants), || {
            let tools: Vec<Tool> = kit.tools.iter().map(Found::tool).collect();
            let system = kit.system.as_ref().map(Found::tool).unwrap_or_default();
            let scripts = kit
                .wants
                .scripts
                .iter()
                .map(|path| (split(path).1.to_owned(), self.root.join(path)));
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
            let parent = match self.root.to_string_lossy().contains(':') {
                true => started.scratch.path().join("bin"),
                false => self.root.join(STATE).join("bin"),
            };
            let folders = [&own, &system.links].map(|links| link_folder(&parent, links));
            let folders = folders
                .into_iter()
                .collect::<io::Result<Vec<_>>>()
                .cannot(format_args!("write to `{STATE}`"))?;
            let all = || tools.iter().chain([&system]);
            let mut runnable: Vec<PathBuf> = all().flat_map(|tool| tool.runnable.clone()).collect();
            runnable.push(folders[0].clone());
            Ok(Arc::new(Fitting {
                programs: OnceLock::new(),
                env: all().flat_map(|tool| tool.env.clone()).collect(),
                links: own.into_iter().chain(system.links).collect(),
                runnable,
                folders,
            }))
        })
    }
}

pub(crate) fn is_compiler(name: &str) -> bool {
    let is_it = |part| {
        matches!(
            part,
            "cc" | "c++" | "gcc" | "g++" | "clang" | "clang++" | "gfortran"
        )
    };
    let unversioned = split(name)
        .1
        .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
    unversioned.rsplit('-').next().is_some_and(is_it)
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
        } else if is_compiler(name) {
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
