//! One tool's own copy of the work, and one timed run of it.

use super::work::Work;
use crate::timing::{self, Sample};
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum BuildTool {
    Graph,
    Ninja,
    Make,
    Bazel,
}

pub(super) struct Checkout {
    pub tool: BuildTool,
    program: PathBuf,
    /// Holds the root, the cache, and what has been discarded.
    home: PathBuf,
    discarded: usize,
}

impl Checkout {
    pub(super) fn create(
        tool: BuildTool,
        program: PathBuf,
        home: PathBuf,
        work: &dyn Work,
    ) -> io::Result<Self> {
        let checkout = Self {
            tool,
            program,
            home,
            discarded: 0,
        };
        fs::create_dir_all(&checkout.home)?;
        work.write_sources(&checkout.root())?;
        checkout.write_manifests(work)?;
        Ok(checkout)
    }

    pub(super) fn root(&self) -> PathBuf {
        self.home.join("root")
    }

    /// Leaves the unchanged ones alone.
    pub(super) fn write_manifests(&self, work: &dyn Work) -> io::Result<()> {
        for (path, text) in work.manifests(self.tool) {
            let path = self.root().join(path);
            if !fs::read(&path).is_ok_and(|old| old == text.as_bytes()) {
                path.parent().map(fs::create_dir_all).transpose()?;
                fs::write(path, text)?;
            }
        }
        Ok(())
    }

    /// Leaves what a fresh checkout has. Files are moved aside, since deleting them would keep the
    /// disk busy during the next run.
    pub(super) fn discard_outputs(&mut self, cache_too: bool) -> io::Result<()> {
        self.stop_server()?;
        let outputs = [
            "root/graph-out",
            "root/out",
            "root/.ninja_log",
            "root/.ninja_deps",
            "server/base",
        ];
        for name in outputs.into_iter().chain(cache_too.then_some("cache")) {
            self.discarded += 1;
            if self.home.join(name).exists() {
                fs::rename(
                    self.home.join(name),
                    self.home.join(format!("discarded-{}", self.discarded)),
                )?;
            }
        }
        Ok(())
    }

    /// Brings the sources and the cache back into memory, from where an idle machine may drop them.
    pub(super) fn preload(&self) -> io::Result<()> {
        let mut open = vec![self.root().join("src"), self.home.join("cache")];
        while let Some(path) = open.pop() {
            if path.is_file() {
                io::copy(&mut File::open(path)?, &mut io::sink())?;
            } else if path.is_dir() {
                for entry in fs::read_dir(path)? {
                    open.push(entry?.path());
                }
            }
        }
        Ok(())
    }

    pub(super) fn stop_server(&self) -> io::Result<()> {
        if self.tool == BuildTool::Bazel && self.home.join("server/base").exists() {
            self.command()
                .arg("shutdown")
                .stderr(Stdio::null())
                .status()?;
        }
        Ok(())
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        // Every action inherits ninja's environment, so a large one would count against it.
        command
            .current_dir(self.root())
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", &self.home);
        command
            .env("GRAPH_CACHE_DIR", self.home.join("cache"))
            .stdin(Stdio::null());
        if self.tool == BuildTool::Bazel {
            // Its Java may be anywhere.
            command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
            command.arg(format!(
                "--output_base={}",
                self.home.join("server/base").display()
            ));
        }
        command
    }

    pub(super) fn build(&self, work: &dyn Work, jobs: usize) -> io::Result<Sample> {
        let mut command = self.command();
        let goal = work.goal();
        match self.tool {
            BuildTool::Graph => command
                .arg("build")
                .args(goal.map(|(package, name)| format!("//{package}:{name}"))),
            BuildTool::Ninja | BuildTool::Make => &mut command,
            BuildTool::Bazel => {
                let cache = format!("--disk_cache={}", self.home.join("cache").display());
                command.args(["build", &cache]).arg(
                    goal.map_or("//src/...".to_owned(), |(package, _)| {
                        format!("//src/{package}:all")
                    }),
                )
            }
        };
        self.time(command.args(["-j", &jobs.to_string()]))
    }

    pub(super) fn ask(&self, arguments: &str) -> io::Result<Sample> {
        self.time(self.command().args(arguments.split_whitespace()))
    }

    /// Makes the sources a git repository of one commit.
    pub(super) fn commit(&self) -> io::Result<()> {
        let commit = "-c user.name=bench -c user.email=bench -c gc.auto=0 commit -qm sources";
        for arguments in ["init -q", "add .", commit] {
            self.time(
                Command::new("git")
                    .current_dir(self.root())
                    .args(arguments.split(' ')),
            )?;
        }
        Ok(())
    }

    fn time(&self, command: &mut Command) -> io::Result<Sample> {
        timing::run(command, &self.home)
    }

    pub(super) fn outputs(&self) -> PathBuf {
        self.root().join(match self.tool {
            BuildTool::Graph => "graph-out",
            BuildTool::Ninja | BuildTool::Make => "out",
            BuildTool::Bazel => "bazel-bin/src",
        })
    }
}
