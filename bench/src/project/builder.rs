//! One way to build the project, with a checkout, a cache and a daemon of its own.

use super::{ProjectArgs, ProjectCase};
use crate::edit::{Edit, Language};
use crate::timing::{self, Sample};
use crate::{files, name, on_path};
use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::{self, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

/// No other variable reaches a build, so none can point a tool at a shared cache.
const PASSED: [&str; 5] = [
    "PATH",
    "HOME",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
];
/// A daemon ends after this many idle seconds, in case the benchmark is killed.
const IDLE_SECONDS: &str = "3600";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Peer {
    /// No cache
    Plain,
    /// As Cargo's rustc wrapper
    Kache,
    /// As Cargo's rustc wrapper
    Sccache,
    /// In the place of the C and C++ compilers on PATH
    Ccache,
}

impl Peer {
    pub(super) fn caches(self, language: Language) -> bool {
        match self {
            Self::Plain => true,
            Self::Kache | Self::Sccache => language == Language::Rust,
            Self::Ccache => language == Language::C,
        }
    }

    /// The arguments that start its daemon, and those that stop it.
    fn daemon(self) -> Option<[&'static [&'static str]; 2]> {
        match self {
            Self::Kache => Some([&["daemon", "start"], &["daemon", "stop"]]),
            Self::Sccache => Some([&["--start-server"], &["--stop-server"]]),
            Self::Plain | Self::Ccache => None,
        }
    }
}

pub(super) struct CallCounts {
    pub executed: u64,
    pub cached: u64,
}

pub(super) struct Builder<'a> {
    args: &'a ProjectArgs,
    /// `None` is `graph`.
    peer: Option<Peer>,
    /// `graph`, the compiler cache, or the shell.
    program: PathBuf,
    /// Holds the checkout, the cache and the logs.
    home: PathBuf,
    /// How often the checkout has moved to another path.
    moves: usize,
    /// The arguments that stop the daemon, while one may be running.
    stop: Option<&'static [&'static str]>,
}

impl<'a> Builder<'a> {
    pub(super) fn new(
        args: &'a ProjectArgs,
        peer: Option<Peer>,
        home: PathBuf,
    ) -> io::Result<Self> {
        let program = match peer {
            None => args.graph.clone(),
            Some(Peer::Plain) => "/bin/sh".into(),
            Some(peer) => on_path(&name(peer))
                .ok_or_else(|| io::Error::other(format!("{} is not on PATH", name(peer))))?,
        };
        let program = path::absolute(program)?;
        fs::create_dir_all(home.join("bin"))?;
        if peer == Some(Peer::Ccache) {
            for compiler in ["cc", "c++", "gcc", "g++", "clang", "clang++"] {
                if on_path(compiler).is_some() {
                    symlink(&program, home.join("bin").join(compiler))?;
                }
            }
        }
        Ok(Self {
            args,
            peer,
            program,
            home,
            moves: 0,
            stop: None,
        })
    }

    /// Sets the case up, times one build, and checks that it compiled the edit.
    pub(super) fn measure(&mut self, case: ProjectCase, edit: &Edit) -> io::Result<Sample> {
        let is_fresh = !matches!(case, ProjectCase::Nothing | ProjectCase::Edit);
        if case == ProjectCase::Cold {
            self.empty_cache()?;
        }
        if is_fresh {
            files::remove(&self.root())?;
            self.moves += usize::from(case == ProjectCase::OtherPath);
            files::check_out(&self.args.folder, &self.root(), &self.home)?;
        }
        let file = &self.args.edit;
        if case != ProjectCase::Nothing {
            edit.write(&self.args.folder.join(file), &self.root().join(file))?;
        }
        // So that no tool pays for writing back another's files.
        rustix::fs::sync();
        let sample = timing::run(&mut self.build(is_fresh)?, &self.home)?;
        if !edit.is_compiled_in(&self.root())? {
            return Err(io::Error::other(format!(
                "no output of {} holds the edit to {}: the result is stale, or the build does not compile that file",
                self.peer.map_or("graph".to_owned(), name),
                file.display(),
            )));
        }
        Ok(sample)
    }

    /// What `graph` reported of its last build.
    pub(super) fn calls(&self) -> io::Result<CallCounts> {
        let report: serde_json::Value =
            serde_json::from_slice(&fs::read(self.home.join("stdout"))?)?;
        let count = |name: &str| {
            report["calls"][name]
                .as_u64()
                .ok_or_else(|| io::Error::other(format!("graph's --json has no calls.{name}")))
        };
        Ok(CallCounts {
            executed: count("executed")?,
            cached: count("cached")?,
        })
    }

    fn root(&self) -> PathBuf {
        self.home.join(format!("checkout-{}", self.moves))
    }

    fn build(&self, is_fresh: bool) -> io::Result<Command> {
        let ProjectArgs {
            label,
            build,
            configure,
            ..
        } = self.args;
        let mut command;
        if self.peer.is_none() {
            command = self.command(&self.program)?;
            command.args(["build", "--json", label]);
        } else {
            let script = match configure {
                Some(configure) if is_fresh => format!("({configure}\n)\n{build}"),
                _ => build.clone(),
            };
            command = self.command("/bin/sh")?;
            command.args(["-ec", &script]);
        }
        command.current_dir(self.root());
        Ok(command)
    }

    fn command(&self, program: impl AsRef<OsStr>) -> io::Result<Command> {
        let cache = self.home.join("cache");
        let mut command = Command::new(program);
        command
            .current_dir(&self.home)
            .stdin(Stdio::null())
            .env_clear()
            .envs(
                PASSED
                    .iter()
                    .filter_map(|name| Some((name, env::var_os(name)?))),
            )
            .env("XDG_CACHE_HOME", &cache)
            .env("XDG_CONFIG_HOME", self.home.join("config"));
        match self.peer {
            None => command.env("GRAPH_CACHE_DIR", cache),
            // An empty value overrides a wrapper in Cargo's configuration.
            Some(Peer::Plain) => command.env("RUSTC_WRAPPER", ""),
            Some(Peer::Kache) => command
                .env("RUSTC_WRAPPER", &self.program)
                .env("KACHE_CACHE_DIR", cache)
                .env("KACHE_DAEMON_IDLE_TIMEOUT", IDLE_SECONDS),
            Some(Peer::Sccache) => command
                .env("RUSTC_WRAPPER", &self.program)
                .env("SCCACHE_SERVER_UDS", cache.join("socket"))
                .env("SCCACHE_DIR", cache.join("store"))
                .env("SCCACHE_IDLE_TIMEOUT", IDLE_SECONDS),
            Some(Peer::Ccache) => {
                let path = env::var_os("PATH").unwrap_or_default();
                let folders = [self.home.join("bin")]
                    .into_iter()
                    .chain(env::split_paths(&path));
                command
                    .env("PATH", env::join_paths(folders).map_err(io::Error::other)?)
                    .env("CCACHE_DIR", cache)
                    // These two let it hit at another path.
                    .env("CCACHE_BASEDIR", self.root())
                    .env("CCACHE_NOHASHDIR", "1")
            }
        };
        Ok(command)
    }

    /// Also starts the daemon, which a user would have running before a build.
    fn empty_cache(&mut self) -> io::Result<()> {
        self.stop_daemon()?;
        files::remove(&self.home.join("cache"))?;
        fs::create_dir(self.home.join("cache"))?;
        if let Some([start, stop]) = self.peer.and_then(Peer::daemon) {
            self.stop = Some(stop);
            timing::run(self.command(&self.program)?.args(start), &self.home)?;
        }
        Ok(())
    }

    fn stop_daemon(&mut self) -> io::Result<()> {
        if let Some(stop) = self.stop.take() {
            timing::run(self.command(&self.program)?.args(stop), &self.home)?;
        }
        Ok(())
    }
}

impl Drop for Builder<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.stop_daemon() {
            eprintln!("warning: {error}");
        }
    }
}
