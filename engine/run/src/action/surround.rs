//! What an action finds around it: its paths, its variables and its programs.

use super::execute::{Folders, Run};
use super::{Grants, Launch};
use crate::checkout::BUILDING;
use crate::error::{Context, Halt};
use crate::fitting::Fitting;
use crate::machine::Started;

use graph_kdl::{Body, Kind};
use graph_process::{Access, Confinement};
use std::env;
use std::path::{Path, PathBuf};

impl Run<'_, '_> {
    pub(super) fn shared_grants(&self) -> &Grants {
        self.opened.grants.get_or_init(|| Grants::new(self.opened))
    }

    /// What it may touch, but for its temporary folder.
    pub(super) fn access(&self, launch: &Launch) -> Access {
        let (opened, recipe) = (self.opened, &self.opened.target.recipe);
        let mut read = self.shared_grants().paths.clone();
        read.extend(Grants::one_by_one(opened, &self.action.own));
        read.extend(
            opened
                .whole_folders
                .iter()
                .map(|(_, folder)| folder)
                .chain(&opened.sources.readable)
                .map(PathBuf::from),
        );
        read.extend(
            launch
                .processes
                .iter()
                .filter_map(|process| process.program.clone()),
        );
        let wants_kvm = opened.sources.kvm
            || matches!(&recipe.body, Body::Console(session) if session.wants_kvm());
        Access {
            read,
            write: vec![PathBuf::from(&self.action.out)],
            devices: Vec::from_iter(wants_kvm.then(|| PathBuf::from("/dev/kvm"))),
            network: recipe.network || opened.head.kind == Kind::Test,
        }
    }

    /// Gives a launch its whole environment and its programs' paths.
    pub(super) fn complete(
        &mut self,
        launch: &mut Launch,
        fitting: &Fitting,
        temp: &Path,
    ) -> Result<(), Halt> {
        self.folders = Folders {
            cwd: launch.cwd.as_deref().unwrap_or(self.round.root).to_owned(),
            temp: Some(temp.to_owned()),
        };
        let unconfined = self.opened.target.recipe.unconfined;
        let building = unconfined.then(|| (BUILDING.to_owned(), text(self.round.root)));
        let given = building
            .into_iter()
            .chain(self.shift.machine.slots.env())
            .chain(self.passed_variables());
        let callers = unconfined.then(|| env::var("PATH").ok()).flatten();
        launch.complete(fitting, temp, given.collect(), callers)
    }

    /// What it gets of the caller's environment.
    pub(super) fn passed_variables(&self) -> impl Iterator<Item = (String, String)> {
        let names = self
            .opened
            .kit
            .wants
            .variables
            .iter()
            .chain(&self.opened.target.recipe.secret_env);
        names.filter_map(|name| Some((name.clone(), env::var(name).ok()?)))
    }

    pub(super) fn confine(
        &self,
        started: &Started,
        fitting: &Fitting,
        launch: &Launch,
        access: &Access,
    ) -> Result<Option<Confinement>, Halt> {
        if self.opened.target.recipe.unconfined {
            return Ok(None);
        }
        let confinement = match launch.starts_no_other_program(fitting) {
            true => started.sandbox.confine_files(access),
            false => started.sandbox.confine(fitting.programs(started)?, access),
        };
        confinement.map(Some).cannot("set up the sandbox")
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

impl Launch {
    /// The declared variables replace those `given`. The `callers` path goes after the tools.
    pub(crate) fn complete(
        &mut self,
        fitting: &Fitting,
        temp: &Path,
        given: Vec<(String, String)>,
        callers: Option<String>,
    ) -> Result<(), Halt> {
        self.spill_long_scripts(temp)?;
        let mut all = vec![
            ("HOME".to_owned(), text(temp)),
            ("TMPDIR".to_owned(), text(temp)),
        ];
        all.extend(fitting.env.iter().cloned().chain(given));
        all.append(&mut self.env);
        // A declared `PATH` goes before the tools, and does not hide them.
        let declared = all
            .iter()
            .rev()
            .find(|(name, _)| name == "PATH")
            .map(|(_, path)| path.clone());
        if declared.is_none() {
            self.skip_idle_shells(fitting);
        }
        let path: Vec<String> = declared
            .into_iter()
            .chain(fitting.folders.iter().map(|folder| text(folder)))
            .chain(callers)
            .collect();
        all.push(("PATH".to_owned(), path.join(":")));
        self.env = std::collections::BTreeMap::from_iter(all)
            .into_iter()
            .collect();
        for process in self
            .processes
            .iter_mut()
            .filter(|process| process.program.is_none())
        {
            process.resolved = fitting.program(&process.args[0]).map(Path::to_owned);
        }
        Ok(())
    }
}
