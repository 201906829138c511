//! An action's tools on this machine, and the folder that puts them on its `PATH`.

use crate::Host;
use graph_action::Location;
use graph_action::layout::{STATE, join};
use graph_cache::Digest;
use graph_cache::walk::walk;
use graph_tools::Tool;
use std::collections::BTreeMap;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs, io};

/// The system's standard folders, whose programs need no declaring.
pub const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin";

/// Where Cargo unpacks downloads in its home. Each holds folders of packages' folders.
const DOWNLOADS: [&str; 2] = ["registry/src", "git/checkouts"];

pub static OWN_PROGRAM: LazyLock<PathBuf> =
    LazyLock::new(|| env::current_exe().unwrap_or_else(|_| "graph".into()));

/// Every path is absolute.
#[derive(Debug, Default)]
pub struct Toolchain {
    /// Each name on `PATH`, and the program that it stands for.
    pub links: BTreeMap<String, String>,
    /// The files and folders that the tools need, by their real paths.
    pub readable: Vec<String>,
    /// Those that stand for the tools where an action is not traced.
    pub files: Vec<String>,
    /// What the tools need set, and the caller's variables that the action asks for.
    pub env: BTreeMap<String, String>,
    /// The real paths where its Cargo, if it has one, unpacks what it downloads.
    pub downloads: Vec<String>,
    /// Holds the links.
    pub folder: String,
    /// Of the links, and of what is readable.
    pub digest: Digest,
}

/// Holds the folders of links.
pub(crate) fn all_links(location: &Location) -> String {
    location.absolute(&join(STATE, "bin"))
}

impl Toolchain {
    /// What is readable in the checkout, from the root. It shows in listings, though it is no input.
    pub fn in_checkout(&self, location: &Location) -> impl Iterator<Item = String> {
        self.readable.iter().filter_map(|it| location.inside(it))
    }

    /// Of the links and the variables, which a command may rest on with no access that shows it.
    pub fn portable_digest(&self, host: &Host) -> Digest {
        let all = self.links.iter().chain(&self.env);
        Digest::of_value(&Vec::from_iter(
            all.map(|(name, it)| (name, host.portable(it))),
        ))
    }

    /// `scripts` are programs of the workspace that go on `PATH` too.
    pub fn new(
        location: &Location,
        tools: &[Tool],
        scripts: &[&str],
        variables: Vec<(String, String)>,
    ) -> Self {
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        let gather = |list: fn(&Tool) -> &Vec<PathBuf>| {
            let mut paths = Vec::from_iter(tools.iter().flat_map(list).map(text));
            paths.sort_unstable();
            paths.dedup();
            paths
        };
        // The last one wins, so what was asked for comes after what another tool brings.
        let brought = tools.iter().rev().flat_map(|tool| &tool.links);
        let asked = tools.iter().rev().flat_map(|tool| tool.links.first());
        let mut links = BTreeMap::from_iter(
            brought
                .chain(asked)
                .map(|(name, it)| (name.clone(), text(it))),
        );
        let named = |path: &&str| {
            (
                graph_action::layout::split(path).1.to_owned(),
                location.absolute(path),
            )
        };
        links.extend(scripts.iter().map(named));
        let readable = gather(|tool| &tool.readable);
        // `PATH` cannot name a folder with a colon.
        let parent = match all_links(location) {
            parent if parent.contains(':') => text(&env::temp_dir().join(format!(
                "graph-{}/.graph/bin",
                rustix::process::geteuid().as_raw()
            ))),
            parent => parent,
        };
        let own = tools.iter().flat_map(|tool| tool.env.clone());
        let env = BTreeMap::from_iter(own.chain(variables));
        let home =
            (env.get("CARGO_HOME")).filter(|it| it.starts_with('/') && links.contains_key("cargo"));
        let real =
            |home: &String| DOWNLOADS.map(|it| walk(&join(home, it), true, &mut |_: &str| {}).path);
        Self {
            folder: join(&parent, &Digest::of_value(&links).to_string()[..16]),
            digest: Digest::of_value(&(&links, &readable)),
            files: gather(|tool| &tool.files),
            downloads: home.into_iter().flat_map(real).collect(),
            env,
            links,
            readable,
        }
    }

    /// The program that a command starts by this name: a tool, or else one of the system's.
    pub fn program(&self, name: &str) -> Option<String> {
        let of_system = || {
            graph_tools::search(name, SYSTEM_PATH)?
                .into_os_string()
                .into_string()
                .ok()
        };
        self.links.get(name).cloned().or_else(|| match name {
            "sh" => Some("/bin/sh".to_owned()),
            _ => of_system(),
        })
    }

    /// Makes the folder of links. An output such as a virtual environment may lead through it, so
    /// a result from the cache needs it too.
    pub fn install(&self) -> io::Result<()> {
        let folder = Path::new(&self.folder);
        let is_right = |(name, program): (&String, &String)| {
            fs::read_link(folder.join(name)).is_ok_and(|it| it == Path::new(program))
        };
        if folder.is_dir() && self.links.iter().all(is_right) {
            return Ok(());
        }
        let parent = folder.parent().expect("it was joined on");
        fs::create_dir_all(parent)?;
        let draft = tempfile::tempdir_in(parent)?;
        for (name, program) in &self.links {
            symlink(program, draft.path().join(name))?;
        }
        fs::set_permissions(draft.path(), fs::Permissions::from_mode(0o755))?;
        // Another build may have made the same one.
        fs::rename(draft.path(), folder).or_else(|error| match self.links.iter().all(is_right) {
            true => Ok(()),
            false => graph_process::remove_tree(folder)
                .and_then(|()| fs::rename(draft.path(), folder))
                .or(Err(error)),
        })
    }
}
