//! A `cargo` step, as a process of its own.

use crate::artifacts::{copy_artifacts, copy_documentation, remove_documentation};
use crate::layout::FOLDER_VARIABLE;
use serde::{Deserialize, Serialize};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

/// The subcommands that build just what they are asked to, and take Cargo's common options.
const COMPILING: [&str; 9] = [
    "bench", "build", "check", "clippy", "doc", "run", "rustc", "rustdoc", "test",
];

const FORMAT: &str = "--message-format";
const JSON_MESSAGES: &str = "--message-format=json-render-diagnostics";

/// A `cargo` line of a target, with its text filled in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub subcommand: String,
    pub args: Vec<String>,
    pub package: Option<String>,
    pub manifest: Option<String>,
    pub target: Option<String>,
    pub profile: Option<String>,
    pub features: Vec<String>,
    /// Where its final artifacts go.
    pub out: String,
}

impl Step {
    /// Whether a subcommand, such as an alias or a plug-in, may build any package at all.
    pub fn is_open_ended(subcommand: &str) -> bool {
        subcommand != "fmt" && !COMPILING.contains(&subcommand)
    }

    /// The command line as its user would type it.
    pub fn shown(&self) -> Vec<String> {
        let typed = self.arguments(None).into_iter();
        let typed = typed.filter(|arg| arg != JSON_MESSAGES);
        ["cargo".to_owned()].into_iter().chain(typed).collect()
    }

    pub(crate) fn run(&self) -> io::Result<ExitStatus> {
        let folder = std::env::var_os(FOLDER_VARIABLE).map(PathBuf::from);
        let mut cargo = Command::new("cargo");
        cargo.env_remove(FOLDER_VARIABLE);
        let out = Path::new(&self.out);
        match (self.subcommand.as_str(), &folder) {
            ("doc" | "rustdoc", Some(folder)) => {
                // Cargo adds to whatever other packages' pages it finds there.
                remove_documentation(folder)?;
                let status = cargo.args(self.arguments(Some(folder))).status()?;
                copy_documentation(folder, out)?;
                Ok(status)
            }
            _ if self.makes_artifacts() => {
                copy_artifacts(cargo.args(self.arguments(folder.as_ref())), out)
            }
            _ => Err(cargo.args(self.arguments(folder.as_ref())).exec()),
        }
    }

    fn makes_artifacts(&self) -> bool {
        match self.subcommand.as_str() {
            "build" | "rustc" => true,
            "test" | "bench" => self.has("--no-run"),
            _ => false,
        }
    }

    /// The user's arguments for Cargo, and those from `--` on.
    fn split_args(&self) -> (&[String], &[String]) {
        let dashes = self.args.iter().position(|arg| arg == "--");
        self.args.split_at(dashes.unwrap_or(self.args.len()))
    }

    fn has(&self, option: &str) -> bool {
        let mut own = self.split_args().0.iter();
        own.any(|arg| arg.split('=').next() == Some(option))
    }

    fn arguments(&self, folder: Option<&PathBuf>) -> Vec<String> {
        let (own, passed_on) = self.split_args();
        let compiles = COMPILING.contains(&self.subcommand.as_str());
        let mut line = vec![self.subcommand.clone()];
        if compiles {
            line.extend(
                self.configuration(folder)
                    .map(|it| format!("--config={it}")),
            );
        }
        line.extend_from_slice(own);

        let features = (!self.features.is_empty()).then(|| self.features.join(","));
        let profile = match self.subcommand.as_str() {
            "nextest" => "--cargo-profile",
            _ => "--profile",
        };
        let mut options = vec![
            ("--manifest-path", &self.manifest),
            ("--package", &self.package),
        ];
        if self.subcommand != "fmt" {
            options.extend([("--target", &self.target), (profile, &self.profile)]);
            options.push(("--features", &features));
        }
        for (option, value) in options {
            line.extend(value.iter().flat_map(|it| [option.to_owned(), it.clone()]));
        }

        let confined = folder.is_some();
        let checks = passed_on.iter().any(|arg| arg == "--check");
        let defaults = [
            ("--offline", confined && compiles),
            ("--locked", confined && compiles),
            ("--check", confined && self.subcommand == "fmt" && !checks),
            ("--no-fail-fast", self.subcommand == "test"),
        ];
        let wanted = defaults
            .iter()
            .filter(|(flag, wanted)| *wanted && !self.has(flag));
        line.extend(wanted.map(|(flag, _)| (*flag).to_owned()));
        if self.makes_artifacts() {
            ask_for_json(&mut line);
        }
        line.extend_from_slice(passed_on);
        line
    }

    /// Values for `--config`, weakest first. Cargo runs at the root, where the step's paths
    /// start, so it would not see the files between there and the manifest.
    fn configuration(&self, folder: Option<&PathBuf>) -> impl Iterator<Item = String> {
        let above = Path::new(self.manifest.as_deref().unwrap_or(""))
            .ancestors()
            .skip(1);
        let files = above
            .filter(|it| !it.as_os_str().is_empty())
            .filter_map(|it| {
                let candidates = [".cargo/config", ".cargo/config.toml"].map(|name| it.join(name));
                candidates.into_iter().find(|file| file.is_file())
            });
        let mut files: Vec<_> = files.map(|file| file.display().to_string()).collect();
        files.reverse();
        let settings = folder
            .into_iter()
            .flat_map(|folder| [("target-dir", folder), ("build-dir", folder)]);
        files.into_iter().chain(settings.map(|(name, path)| {
            format!(
                "build.{name}={}",
                toml::Value::from(path.display().to_string())
            )
        }))
    }
}

/// Only JSON messages name the artifacts. Each format for people has a JSON one that looks the same.
fn ask_for_json(line: &mut Vec<String>) {
    let Some(at) = line.iter().position(|arg| arg.starts_with(FORMAT)) else {
        return line.push(JSON_MESSAGES.into());
    };
    let words = at..line.len().min(at + if line[at] == FORMAT { 2 } else { 1 });
    let json = match line[words.end - 1].rsplit('=').next() {
        Some("human") => JSON_MESSAGES.to_owned(),
        Some("short") => format!("{JSON_MESSAGES},json-diagnostic-short"),
        _ => return,
    };
    line.splice(words, [json]);
}
