//! The search of `PATH`, and the collecting of one answer.

use crate::{Tool, ToolError};
use graph_cache::walk::{reaches, walk};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub(crate) struct Finder<'a> {
    pub(crate) root: &'a Path,
    outputs: &'a str,
    pub(crate) caller: BTreeMap<String, String>,
    pub(crate) tool: Tool,
    /// Where each name led, which also ends a loop of `#!` lines.
    brought: BTreeMap<String, PathBuf>,
}

impl<'a> Finder<'a> {
    pub(crate) fn new(root: &'a Path, outputs: &'a str, caller: BTreeMap<String, String>) -> Self {
        Self {
            root,
            outputs,
            caller,
            tool: Tool::default(),
            brought: BTreeMap::new(),
        }
    }

    pub(crate) fn find(mut self, name: &str) -> Result<Tool, ToolError> {
        self.bring(name)?;
        let mut tool = std::mem::take(&mut self.tool);
        for path in tool.readable.iter_mut().chain(&mut tool.files) {
            if let Some(text) = path.to_str() {
                *path = walk(text, true, &mut |link: &str| tool.watched.push(link.into()))
                    .path
                    .into();
            }
            // A walk stops at a link whose text it cannot hold.
            if path.is_symlink()
                && let Ok(real) = path.canonicalize()
            {
                return Err(ToolError::NotText(real));
            }
        }
        for paths in [&mut tool.readable, &mut tool.files] {
            paths.retain(|it| !self.is_output(it));
        }
        for paths in [&mut tool.readable, &mut tool.watched, &mut tool.files] {
            paths.sort();
            paths.dedup();
        }
        tool.variables.sort();
        tool.variables.dedup();
        let named = tool.links.iter().map(|(_, path)| path);
        let mut paths = named.chain(&tool.readable).chain(&tool.watched);
        match paths.find(|path| path.to_str().is_none()) {
            Some(path) => Err(ToolError::NotText(path.clone())),
            None => Ok(tool),
        }
    }

    /// Adds a program and all that it needs, and returns where it is.
    pub(crate) fn bring(&mut self, name: &str) -> Result<PathBuf, ToolError> {
        if let Some(path) = self.brought.get(name) {
            return Ok(path.clone());
        }
        let short = file_name(Path::new(name));
        let path = self.locate(name)?;
        let path = behind_own_link(&path).unwrap_or(path);
        let path = self.behind_rustup(short, path)?;
        let path = self.behind_shim(short, path)?;
        self.refuse_output(&path)?;
        self.brought.insert(name.to_owned(), path.clone());
        // An interpreter named by its path must not hide its namesake on `PATH`.
        let real = if short == name || self.tool.links.is_empty() {
            self.link(short, &path)
        } else {
            let real = self.follow(&path);
            self.add_file(&real);
            real
        };
        match self.runtime_dependencies(short, &path, &real) {
            Err(cause @ (ToolError::NotFound(_) | ToolError::NotExecutable(_))) => {
                let (name, cause) = (short.to_owned(), Box::new(cause));
                Err(ToolError::Needs { name, cause })
            }
            result => result.map(|()| path),
        }
    }

    /// Adds a program that others use where it is installed, and do without elsewhere.
    pub(crate) fn bring_if_present(&mut self, name: &str) -> Result<(), ToolError> {
        match self.bring(name) {
            Ok(_)
            | Err(ToolError::NotFound(_) | ToolError::NotExecutable(_) | ToolError::IsOutput(_)) => {
                Ok(())
            }
            Err(error) => Err(error),
        }
    }

    pub(crate) fn locate(&mut self, name: &str) -> Result<PathBuf, ToolError> {
        if name.contains('/') {
            let path = self.root.join(name);
            self.follow(&path);
            self.refuse_output(&path)?;
            if !is_executable(&path) {
                return Err(ToolError::NotExecutable(path));
            }
            return Ok(path);
        }
        let search = self.variable("PATH").unwrap_or_default();
        for candidate in candidates(name, &search).filter(|it| it.is_absolute()) {
            // One stamp of the folder stands for every name that is absent from it.
            self.watch(folder_of(&candidate));
            if candidate.symlink_metadata().is_ok() {
                let real = self.follow(&candidate);
                if is_executable(&real) && !is_passed_over(&candidate, self.outputs) {
                    return Ok(candidate);
                }
            }
        }
        Err(ToolError::NotFound(name.to_owned()))
    }

    pub(crate) fn is_output(&self, path: &Path) -> bool {
        leads_into(self.outputs, path)
    }

    fn refuse_output(&self, path: &Path) -> Result<(), ToolError> {
        match self.is_output(path) {
            true => Err(ToolError::IsOutput(path.into())),
            false => Ok(()),
        }
    }

    /// Puts a file on the action's `PATH`, and returns its real path.
    pub(crate) fn link(&mut self, name: &str, path: &Path) -> PathBuf {
        let real = self.follow(path);
        self.add_file(&real);
        insert(&mut self.tool.links, name, path.to_owned());
        real
    }

    /// Watches each symlink on the way to a file, and returns its real path.
    pub(crate) fn follow(&mut self, path: &Path) -> PathBuf {
        let Some(text) = path.to_str() else {
            return path.to_owned();
        };
        let real = PathBuf::from(walk(text, true, &mut |link: &str| self.watch(link)).path);
        self.watch(&real);
        real
    }

    /// Makes a file readable, as a part of the tool.
    pub(crate) fn add_file(&mut self, file: &Path) {
        self.tool.readable.push(file.to_owned());
        self.tool.files.push(file.to_owned());
    }

    pub(crate) fn watch(&mut self, path: impl AsRef<Path>) {
        self.tool.watched.push(path.as_ref().to_owned());
    }

    /// Watches each place for a file that a version manager reads.
    pub(crate) fn watch_upwards(&mut self, name: &str) -> Result<(), ToolError> {
        for candidate in self.root.ancestors().map(|folder| folder.join(name)) {
            self.refuse_output(&candidate)?;
            self.watch(candidate);
        }
        Ok(())
    }

    pub(crate) fn set(&mut self, name: &str, value: impl AsRef<Path>) {
        let value = value.as_ref().display().to_string();
        insert(&mut self.tool.env, name, value);
    }

    pub(crate) fn variable(&mut self, name: &str) -> Option<String> {
        self.tool.variables.push(name.to_owned());
        self.caller.get(name).cloned()
    }

    /// The folder that a variable names, or else its default in the home folder.
    pub(crate) fn home_of(&mut self, variable: &str, default: &str) -> PathBuf {
        match self.variable(variable).filter(|value| !value.is_empty()) {
            Some(folder) => self.root.join(folder),
            None => self.home().join(default),
        }
    }

    pub(crate) fn home(&mut self) -> PathBuf {
        let named = self.variable("HOME").map(PathBuf::from);
        named.or_else(std::env::home_dir).unwrap_or_default()
    }

    /// Runs a program at the root, as the caller would, and returns what it printed.
    pub(crate) fn ask(&self, program: &Path, args: &[&str]) -> Result<String, ToolError> {
        let mut command = Command::new(program);
        command.args(args).current_dir(self.root);
        command.env_clear().envs(&self.caller);
        if let Some(search) = self.caller.get("PATH") {
            let is_kept = |it: &&str| is_own_folder(it.as_ref()) || !self.is_output(it.as_ref());
            command.env(
                "PATH",
                Vec::from_iter(search.split(':').filter(is_kept)).join(":"),
            );
        }
        answer(&mut command)
    }
}

fn candidates(name: &str, path: &str) -> impl Iterator<Item = PathBuf> {
    path.split(':')
        .map(move |folder| Path::new(folder).join(name))
}

/// The program that a shell would start for this name, with `path` as its `PATH`.
pub fn search(name: &str, path: &str) -> Option<PathBuf> {
    candidates(name, path).find(|candidate| is_executable(candidate))
}

/// Whether a program on `PATH` is no tool, given the real folder of the build's outputs.
pub fn is_passed_over(candidate: &Path, outputs: &str) -> bool {
    // These stand in for a compiler to cache its results, which graph does itself.
    let is_cache = |path: &Path| matches!(file_name(path), "ccache" | "sccache");
    !candidate.is_absolute()
        || !is_cache(candidate) && candidate.canonicalize().is_ok_and(|it| is_cache(&it))
        || leads_into(outputs, candidate)
}

fn leads_into(outputs: &str, path: &Path) -> bool {
    let path = behind_own_link(path).unwrap_or_else(|| path.into());
    path.is_absolute() && reaches(outputs, 0, &path.to_string_lossy(), true)
}

/// What an entry on an action's `PATH` leads to, for a `graph` that runs inside that action.
fn behind_own_link(path: &Path) -> Option<PathBuf> {
    is_own_folder(folder_of(path)).then(|| fs::read_link(path).ok())?
}

fn is_own_folder(folder: &Path) -> bool {
    folder_of(folder).ends_with(".graph/bin")
}

pub(crate) fn answer(command: &mut Command) -> Result<String, ToolError> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    let message = match command.stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => return Ok(text(&output.stdout)),
        Ok(output) => text(&output.stderr),
        Err(error) => error.to_string(),
    };
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
    let command = words.join(" ");
    Err(ToolError::Probe { command, message })
}

fn insert<T>(entries: &mut Vec<(String, T)>, name: &str, value: T) {
    if entries.iter().all(|(known, _)| known != name) {
        entries.push((name.to_owned(), value));
    }
}

pub(crate) fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Whether the system's packages account for this real path.
pub(crate) fn is_system(path: &Path) -> bool {
    let folders = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc"];
    folders.iter().any(|folder| path.starts_with(folder)) && !path.starts_with("/usr/local")
}

pub(crate) fn file_name(path: &Path) -> &str {
    let name = path.file_name().and_then(|name| name.to_str());
    name.unwrap_or_default()
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
