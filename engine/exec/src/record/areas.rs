//! The parts of the file system, as one run of an action has them.

use crate::access::{Relocation, within};
use crate::toolchain::all_links;
use crate::{Base, HostView, OWN_PROGRAM};
use graph_action::layout::{join, normalize};
use graph_trace::Freedom;
use std::collections::BTreeSet;
use std::ops::Bound;

/// Where programs keep their files whatever `TMPDIR` says.
const SHARED_TEMP: &str = "/tmp";
const SHARED_MEMORY: &str = "/dev/shm";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Area {
    /// `/proc`, `/sys` and `/dev`.
    Kernel,
    /// It may be used, and no key holds it.
    Unkeyed,
    Writable(Base),
    /// The checkout, where only the action's inputs show.
    Workspace,
    Host,
}

impl Area {
    /// The action's other folders start empty.
    pub(crate) fn has_inputs(self) -> bool {
        matches!(self, Self::Workspace | Self::Writable(Base::Work))
    }
}

/// The real paths of a run's folders.
#[derive(Default)]
pub(crate) struct Folders {
    /// Where it has its inputs.
    pub work: String,
    /// The top of its private copy, which lies above `work` if inputs start with `..`.
    pub copy: Option<String>,
    pub out: String,
    pub temp: String,
    pub cargo: Option<String>,
    /// Where rustc keeps its incremental state.
    pub incremental: Option<String>,
    /// What it may use unkeyed in Cargo's home, and its new lock files.
    pub unkeyed: Vec<String>,
    /// What comes with a board, which no key holds either.
    pub of_board: Vec<String>,
}

pub(crate) struct Areas<'a> {
    pub view: HostView<'a>,
    pub folders: &'a Folders,
    /// The longest first.
    table: Vec<(String, Area)>,
    /// The names in `/tmp` that lead to something that it is given.
    given_in_temp: Vec<String>,
    /// The inputs that lie outside the root.
    outside: BTreeSet<String>,
    pub paths: Relocation,
    /// The folders beside the checkout that hold inputs. Their paths are found, but never taken out.
    neighbours: Relocation,
}

impl<'a> Areas<'a> {
    pub(crate) fn new(view: HostView<'a>, folders: &'a Folders) -> Self {
        let (
            location,
            Folders {
                work,
                copy,
                out,
                temp,
                cargo,
                ..
            },
        ) = (&view.host.location, folders);
        let root_base = if copy.is_some() {
            Base::Root
        } else {
            Base::Work
        };
        let checkout = if view.spec.policy.confined {
            Area::Workspace
        } else {
            Area::Writable(root_base)
        };
        let mut table = vec![
            (out.clone(), Area::Writable(Base::Out)),
            (temp.clone(), Area::Writable(Base::Temp)),
        ];
        table.extend(
            copy.iter()
                .map(|it| (it.clone(), Area::Writable(Base::Work))),
        );
        table.extend(
            cargo
                .iter()
                .map(|it| (it.clone(), Area::Writable(Base::Cargo))),
        );
        let unkeyed = folders.unkeyed.iter().chain(&folders.of_board);
        let unkeyed = unkeyed.chain(&folders.incremental).cloned();
        table.extend(
            unkeyed
                .chain(OWN_PROGRAM.to_str().map(str::to_owned))
                .map(|it| (it, Area::Unkeyed)),
        );
        let downloads = view.toolchain.downloads.iter();
        table.extend(downloads.map(|it| (it.clone(), Area::Host)));
        table.extend(["/proc", "/sys", "/dev"].map(|it| (it.to_owned(), Area::Kernel)));
        let readable = Vec::from_iter(
            view.toolchain
                .readable
                .iter()
                .cloned()
                .chain(view.readable_inputs()),
        );
        let in_checkout = readable
            .iter()
            .filter(|it| location.inside(it).is_some())
            .cloned();
        table.extend(
            in_checkout
                .chain([all_links(location)])
                .map(|it| (it, Area::Host)),
        );
        table.extend(
            location
                .linked_out
                .iter()
                .chain([&location.root])
                .map(|it| (it.clone(), checkout)),
        );
        table.sort_by_key(|(path, _)| std::cmp::Reverse(path.len()));

        // A path may also get there by a symlink that lies in `/tmp`.
        let named = view
            .toolchain
            .links
            .values()
            .chain(view.toolchain.env.values())
            .chain([&view.toolchain.folder]);
        let declared = view.spec.inputs.starting_with("/").map(|it| &it.path);
        let given = table
            .iter()
            .map(|it| &it.0)
            .chain(&readable)
            .chain(named)
            .chain(declared);
        let given_in_temp = given
            .filter_map(|it| Some(within(SHARED_TEMP, it)?.split('/').next()?.to_owned()))
            .collect();

        let mut bases = vec![
            (Base::Work, &**work),
            (Base::Out, out),
            (Base::Out, &view.spec.outputs.folder),
        ];
        bases.extend([
            (Base::Temp, &**temp),
            (Base::Tools, &view.toolchain.folder),
            (Base::Home, &view.host.home),
        ]);
        bases.extend(copy.as_ref().map(|_| (Base::Root, &*location.root)));
        bases.extend(location.linked_out.as_deref().map(|it| (Base::Beside, it)));
        bases.extend(cargo.as_deref().map(|it| (Base::Cargo, it)));
        let outside = view
            .readable_inputs()
            .filter(|it| location.inside(it).is_none());
        Self {
            outside: outside.collect(),
            view,
            folders,
            paths: Relocation::new(bases),
            neighbours: Relocation::new(view.neighbours().iter().map(|it| (root_base, &**it))),
            table,
            given_in_temp,
        }
    }

    pub(crate) fn of(&self, path: &str) -> Area {
        let found = self
            .table
            .iter()
            .find(|(folder, _)| within(folder, path).is_some());
        found.map_or(Area::Host, |(_, area)| *area)
    }

    /// The bases whose paths a call's output holds.
    pub(crate) fn embedded_in(&self, bytes: &[u8]) -> Vec<Base> {
        [self.paths.found_in(bytes), self.neighbours.found_in(bytes)].concat()
    }

    /// A text with the folders taken out. Those whose paths it still holds are added to `embedded`.
    pub(crate) fn relocated(&self, text: &[u8], embedded: &mut BTreeSet<Base>) -> Vec<u8> {
        let normal = self.paths.normalize(text).into_owned();
        embedded.extend(self.paths.found_in(&normal));
        embedded.extend(self.neighbours.found_in(text));
        normal
    }

    /// Whether it is a place for data that is neither in a key nor among outputs.
    pub(crate) fn holds_unkeyed_data(&self, path: &str, area: Area) -> bool {
        match area {
            Area::Kernel => within(SHARED_MEMORY, path).is_some(),
            Area::Unkeyed => (self.folders.of_board.iter()).any(|it| within(it, path).is_some()),
            Area::Writable(_) | Area::Workspace | Area::Host => false,
        }
    }

    /// Whether a folder of the checkout lies on the way to another area.
    pub(crate) fn leads_somewhere(&self, folder: &str) -> bool {
        self.table
            .iter()
            .any(|(path, _)| within(folder, path).is_some())
    }

    /// Whether a path of the host's is an input, or a folder of one that is not above the checkout.
    pub(crate) fn holds_an_input(&self, path: &str) -> bool {
        let later = self
            .outside
            .range::<str, _>((Bound::Included(path), Bound::Unbounded));
        let mut alike = later.take_while(|it| it.starts_with(path));
        alike.any(|it| within(path, it).is_some()) && !self.leads_somewhere(path)
    }

    /// The name of a path that is writable or in the workspace.
    pub(crate) fn name(&self, path: &str, area: Area) -> (Base, String) {
        let folders = self.folders;
        let rest = |folder: &str| within(folder, path).map(str::to_owned);
        let from_root = || self.view.host.location.inside(path);
        let (base, name) = match area {
            Area::Writable(base @ Base::Out) => (base, rest(&folders.out)),
            Area::Writable(base @ Base::Temp) => (base, rest(&folders.temp)),
            Area::Writable(base @ Base::Cargo) => (base, folders.cargo.as_deref().and_then(rest)),
            Area::Writable(Base::Work) if folders.copy.is_some() => {
                let mut above = graph_action::layout::ancestors(&folders.work).zip(1..);
                let climb = |(folder, steps): (&str, usize)| {
                    Some(join(&vec![".."; steps].join("/"), &rest(folder)?))
                };
                (
                    Base::Work,
                    rest(&folders.work).or_else(|| above.find_map(climb)),
                )
            }
            _ if folders.copy.is_some() => (Base::Root, from_root()),
            _ => (Base::Work, from_root()),
        };
        (base, name.expect("the path lies in its area"))
    }

    /// The inverse of [`Self::name`]. `None` if this run has no such folder.
    pub(crate) fn real(&self, base: Base, name: &str) -> Option<String> {
        let folders = self.folders;
        Some(match (base, &folders.copy) {
            (Base::Work, Some(_)) if name.starts_with("..") => {
                normalize(&join(&folders.work, name))
            }
            (Base::Work, Some(_)) => join(&folders.work, name),
            (Base::Work, None) | (Base::Root, Some(_)) => self.view.host.location.absolute(name),
            (Base::Out, _) => join(&folders.out, name),
            (Base::Temp, _) => join(&folders.temp, name),
            (Base::Cargo, _) => join(folders.cargo.as_ref()?, name),
            _ => return None,
        })
    }

    /// A confined action's own temporary folder stands for `/tmp` and `/dev/shm`. What it has been
    /// given in the real `/tmp` is found there all the same.
    pub(crate) fn redirected(&self, path: &str) -> Option<String> {
        let policy = &self.view.spec.policy;
        let is_given = |rest: &str| {
            let first = rest.split('/').find(|name| !matches!(*name, "" | "."));
            first.is_some_and(|name| name == ".." || self.given_in_temp.iter().any(|it| it == name))
        };
        if !policy.confined {
            return None;
        } else if let Some(rest) = within(&self.folders.temp, path) {
            // It has entered `/tmp`, and goes on from there.
            return (is_given(rest) && !rest.starts_with(".."))
                .then(|| format!("{SHARED_TEMP}/{rest}"));
        }
        // What can reach the network may as well share memory with a server.
        let in_memory = within(SHARED_MEMORY, path)
            .filter(|_| !policy.network && self.of(path) == Area::Kernel);
        let rest = within(SHARED_TEMP, path).or(in_memory)?;
        (!is_given(rest)).then(|| format!("{}/{rest}", self.folders.temp))
    }

    /// For [`Observer::freedoms`](graph_trace::Observer::freedoms). A path may be read unseen where
    /// nothing is hidden, and not even missed unseen where it may be [redirected](Self::redirected).
    pub(crate) fn freedoms(&self) -> Vec<(String, Freedom)> {
        let of = |area: &Area| match area {
            Area::Kernel | Area::Writable(Base::Temp) => Freedom::Nothing,
            Area::Writable(Base::Out) if self.view.spec.outputs.is_shared => Freedom::Miss,
            Area::Workspace => Freedom::Miss,
            Area::Writable(_) | Area::Unkeyed | Area::Host => Freedom::Read,
        };
        let rule = |text: &str, freedom| (text.to_owned(), freedom);
        let areas = self
            .table
            .iter()
            .map(|(path, area)| (format!("{path}/"), of(area)));
        // A fetch may have to come before Cargo opens a lock file.
        let mut rules = vec![rule("Cargo.lock", Freedom::Nothing)];
        let link_to_out = self
            .folders
            .copy
            .iter()
            .map(|_| &self.view.spec.outputs.folder);
        rules.extend(link_to_out.map(|it| rule(it, Freedom::Nothing)));
        rules.extend(areas.chain([rule(SHARED_TEMP, Freedom::Nothing)]));
        let tools = self.view.toolchain.readable.iter().map(String::as_str);
        rules.extend(
            tools
                .chain(["/usr", "/lib"])
                .map(|it| (format!("{it}/"), Freedom::Read)),
        );
        rules.push(rule("/", Freedom::Miss));
        rules
    }

    pub(crate) fn is_root_of_copy(&self, folder: &str) -> bool {
        self.folders.copy.is_some() && folder == self.folders.work
    }

    /// Whether it is `/tmp`, whose listing holds other people's names.
    pub(crate) fn is_shared_temp(&self, folder: &str) -> bool {
        folder == SHARED_TEMP && self.view.spec.policy.confined
    }
}
