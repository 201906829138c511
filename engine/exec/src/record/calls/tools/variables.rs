//! Which variables can make a difference to a call.

use super::{CLIPPYS_VARIABLES, COMPILERS_VARIABLES, INCIDENTAL_VARIABLES, Invocation};
use crate::SYSTEM_PATH;
use crate::environment::callers_path;
use std::path::Path;

impl Invocation {
    /// Each variable that can make a difference, as a key holds it.
    pub(crate) fn variables(&self) -> impl Iterator<Item = (&str, String)> {
        let variables = self
            .env
            .iter()
            .filter(|(name, _)| !INCIDENTAL_VARIABLES.contains(&name.as_str()));
        variables.map(|(name, value)| {
            let value = match name.as_str() {
                "MAKEFLAGS" => {
                    let is_about_jobs =
                        |word: &&str| word.starts_with("-j") || word.starts_with("--jobserver");
                    Vec::from_iter(value.split(' ').filter(|it| !is_about_jobs(it))).join(" ")
                }
                // The rest is the caller's, and counts only for the programs that were sought there.
                "PATH" if self.tool.is_compiler_or_binutil() => value
                    .split_inclusive(SYSTEM_PATH)
                    .next()
                    .unwrap_or_default()
                    .to_owned(),
                _ => value.clone(),
            };
            (name.as_str(), value)
        })
    }

    /// `PATH` without what the caller and rustup have added to it.
    pub(crate) fn actions_path(&self, is_confined: bool) -> String {
        let variable = |name: &str| self.env.get(name).map_or("", String::as_str);
        let mut path = variable("PATH").to_owned();
        if let Some(callers) = callers_path(is_confined) {
            path = path.replacen(&format!("{SYSTEM_PATH}:{callers}"), SYSTEM_PATH, 1);
        }
        let rustups = format!(":{}/bin", variable("CARGO_HOME"));
        path.strip_suffix(&rustups).unwrap_or(&path).to_owned()
    }

    /// The first folder with this program, of those that [`Self::variables`] leaves out of `PATH`.
    pub(crate) fn later_folder_with(&self, program: &str) -> Option<&str> {
        let (_, later) = self.env.get("PATH")?.split_once(SYSTEM_PATH)?;
        let has_it = |folder: &&str| Path::new(&self.cwd).join(folder).join(program).exists();
        later.split(':').skip(1).find(has_it)
    }

    /// Those that it is taken to read before it has run.
    pub(crate) fn usual_variables(&self) -> impl Iterator<Item = (&str, String)> {
        let is_clippy = self.program.ends_with("clippy-driver");
        self.variables().filter(move |(name, _)| {
            !self.tool.is_compiler_or_binutil()
                || COMPILERS_VARIABLES
                    .iter()
                    .any(|start| name.starts_with(start))
                    && (is_clippy || !CLIPPYS_VARIABLES.iter().any(|it| name.starts_with(it)))
                || is_clippy && name.starts_with("CARGO_")
        })
    }
}

/// The variables that a crate's source has read, according to rustc's dep-info.
pub(crate) fn variables_in_dep_info(text: &str) -> impl Iterator<Item = &str> {
    let lines = text
        .lines()
        .filter_map(|line| line.strip_prefix("# env-dep:"));
    lines.map(|it| it.split_once('=').map_or(it, |(name, _)| name))
}
