//! The paths that a request's result rests on, each in a watched folder. They are those that the
//! target states and the planner name, so it does not matter whether git ignores them or where they lie.

use super::inotify::{Inotify, Notice};
use super::names::is_target_file;
use super::unheard::Unheard;
use super::users::Users;
use graph_build::History;
use graph_cache::walk::walk;
use graph_cache::{FileKind, Stamp, StampList};
use graph_kdl::Kind;
use graph_plan::layout::{OUT, ROOT_FILE, TARGETS, beneath, join, on_disk, split};
use graph_plan::{Changes, NodeId, PlanError, Planner, Selection};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::inotify::{ReadFlags, WatchFlags};
use std::{fs, io, mem};

/// Ordered so that a path with several roles has the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// The plan was made from it, or from its absence.
    Consulted,
    /// An action reads it.
    Source,
    /// It leads to another path.
    Folder,
    /// A folder that a wildcard has looked in.
    Listed,
}

pub(super) struct Footprint {
    pub inotify: Inotify,
    pub unheard: Unheard,
    pub users: Users,
    roles: FxHashMap<String, Role>,
    /// The empty folders among the sources, which have the role of any that was listed.
    source_folders: FxHashSet<String>,
    found: Additions,
}

/// What was not in the footprint before.
#[derive(Default)]
pub(super) struct Additions {
    pub sources: Vec<String>,
    /// Until now, a change in these would have gone unnoticed.
    pub folders: FxHashSet<String>,
    /// There is no plan, so the footprint reaches only as far as the mistake.
    pub mistake: bool,
    failure: Option<io::Error>,
}

impl Footprint {
    pub(super) fn new() -> io::Result<Self> {
        let contents = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB;
        let entries = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        Ok(Self {
            inotify: Inotify::new(contents | entries | WatchFlags::EXCL_UNLINK)?,
            unheard: Unheard::new(),
            users: Users::default(),
            roles: FxHashMap::default(),
            source_folders: FxHashSet::default(),
            found: Additions::default(),
        })
    }

    pub(super) fn role(&self, path: &str) -> Option<Role> {
        self.roles.get(path).copied()
    }

    pub(super) fn files(&self) -> impl Iterator<Item = (&str, Role)> {
        let roles = self.roles.iter().map(|(path, &role)| (&**path, role));
        roles.filter(|&(_, role)| role < Role::Folder)
    }

    /// What has happened since the last call, whether or not the kernel told of it.
    pub(super) fn notices(&mut self) -> io::Result<Vec<Notice>> {
        let paths = self.roles.iter().filter(|it| *it.1 != Role::Folder);
        let changed = self.unheard.among(paths.map(|it| it.0.as_str()));
        let mut notices = self.inotify.notices()?;
        for notice in &notices {
            if let Notice::Path(path, _) = notice
                && self.roles.contains_key(path)
            {
                self.unheard.heard(path);
            }
        }
        notices.extend(changed.into_iter().map(|path| match self.roles[path] {
            // Which entry is new is for the planner to find.
            Role::Listed => Notice::Path(join(path, "*"), ReadFlags::CREATE),
            _ => Notice::Path(path.to_owned(), ReadFlags::CLOSE_WRITE),
        }));
        Ok(notices)
    }

    pub(super) fn forget(&mut self) {
        self.roles.clear();
        self.source_folders.clear();
    }

    /// Adds what the selection rests on now.
    pub(super) fn learn(
        &mut self,
        planner: &mut Planner,
        selection: &Selection,
        changes: &Changes,
    ) -> io::Result<Additions> {
        planner.refresh(changes);
        for path in [ROOT_FILE, "Cargo.toml"] {
            self.add(path, Role::Consulted, None);
        }
        self.add_target_files();
        self.found.mistake = self.add_targets(planner, selection, changes).is_err();
        planner.observe(|seen| self.add(&seen.path, Role::Consulted, Some(seen.stamp)));
        let mut found = mem::take(&mut self.found);
        found.failure.take().map_or(Ok(found), Err)
    }

    fn add_target_files(&mut self) {
        let mut paths = vec![TARGETS.to_owned()];
        while let Some(path) = paths.pop() {
            self.add(&path, Role::Consulted, None);
            for entry in fs::read_dir(&path).into_iter().flatten().flatten() {
                let inner = join(&path, &entry.file_name().to_string_lossy());
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    paths.push(inner);
                } else if is_target_file(&inner) {
                    self.add(&inner, Role::Consulted, None);
                }
            }
        }
    }

    fn add_targets(
        &mut self,
        planner: &Planner,
        selection: &Selection,
        changes: &Changes,
    ) -> Result<(), PlanError> {
        let root = planner.root().expect("only files on disk are watched");
        let (build_db, history) = (graph_build::open_database(root), History::open(root));
        let workspace = planner.open(&build_db)?;
        let plan = workspace.plan(selection)?;
        let holds = |mut seen: StampList<'_>| {
            seen.all(|(path, then)| {
                !changes.may_include(&path.to_string_lossy()) || then.agrees(Stamp::of(path))
            })
        };
        let mut unplanned = Vec::new();
        self.users = Users::new(&plan);
        for id in plan.ids().filter(|&id| plan[id].kind != Kind::Group) {
            let stamps = history.stamps(&plan[id]);
            let files = stamps.into_iter().flat_map(|(files, _)| files);
            // The folders on the way to the sources are none themselves.
            for (path, stamp) in files.filter(|it| it.1 != Stamp::ANY_FOLDER) {
                self.add_source(id, &path.to_string_lossy(), Some(stamp));
            }
            match stamps.filter(|&(_, seen)| holds(seen)) {
                Some((_, seen)) => self.add_all(seen, Role::Consulted),
                None => unplanned.push(id),
            }
        }
        let heads = Vec::from_iter(unplanned.iter().map(|&id| &plan[id]));
        for (id, planned) in unplanned.into_iter().zip(workspace.templates(&heads)?) {
            self.add_all(planned.seen.list(), Role::Consulted);
            for source in &planned.template.sources.files {
                self.add_source(id, &source.path, None);
            }
        }
        Ok(())
    }

    fn add_source(&mut self, user: NodeId, path: &str, stamp: Option<Stamp>) {
        self.users.add(user, path);
        self.add(path, Role::Source, stamp);
        if self.role(path) == Some(Role::Listed) && self.source_folders.insert(path.to_owned()) {
            self.found.sources.push(path.to_owned());
        }
    }

    fn add_all(&mut self, stamps: StampList<'_>, role: Role) {
        stamps.for_each(|(path, stamp)| self.add(&path.to_string_lossy(), role, Some(stamp)));
    }

    fn add(&mut self, path: &str, role: Role, stamp: Option<Stamp>) {
        let path = if path == "." { "" } else { path };
        if self
            .role(path)
            .is_some_and(|known| known >= role && known != Role::Folder)
        {
            return;
        }
        if beneath(OUT, path).is_some() {
            return;
        }
        let stamp = stamp.unwrap_or_else(|| Stamp::of(path));
        match stamp.kind() {
            FileKind::Folder => self.add_folder(path, Role::Listed),
            _ if self.role(path) == Some(Role::Folder) => return,
            _ => {
                self.roles.insert(path.to_owned(), role);
                self.found
                    .sources
                    .extend((role == Role::Source).then(|| path.to_owned()));
                self.add_folder(split(path).0, Role::Folder);
            }
        }
        if stamp.is_symlink() {
            self.add_link_targets(path);
        }
    }

    /// With all above it, since any of them may be renamed or point elsewhere.
    fn add_folder(&mut self, mut folder: &str, mut role: Role) {
        while self.role(folder) < Some(role) {
            self.roles.insert(folder.to_owned(), role);
            match self.inotify.watch(folder) {
                Ok(is_new) => self.found.folders.extend(is_new.then(|| folder.to_owned())),
                Err(error) => self.found.failure = Some(error),
            }
            (folder, role) = (split(folder).0, Role::Folder);
        }
    }

    /// A write through a symlink is told under the name of the file that it leads to.
    fn add_link_targets(&mut self, link: &str) {
        let (folder, name) = split(link);
        let Ok(folder) = fs::canonicalize(on_disk(folder)) else {
            return;
        };
        let (link, mut links) = (folder.join(name), Vec::new());
        let mut follow = |it: &str| links.push(it.to_owned());
        let end = walk(&link.to_string_lossy(), true, &mut follow);
        for target in links.into_iter().skip(1).chain([end.path]) {
            self.add_folder(split(&target).0, Role::Folder);
            self.roles.entry(target).or_insert(Role::Consulted);
        }
    }
}
