//! A `cargo` step, as a process of its own.

use crate::artifacts::{copy_artifacts, copy_documentation, remove_documentation};
use crate::layout::{CHANNEL_VARIABLE, FOLDER_VARIABLE, text};
use crate::test_program::Runner;
use crate::{Share, test_run};
use graph_crates::{CONFIG_FILES, ConfigFile, Subcommand, path};
use serde::{Deserialize, Serialize};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::{env, fs, io};

/// In a value of [`CargoStep::env`], it stands before each path that starts at the root.
pub const ROOT_MARK: &str = "\0";
/// In a value of [`CargoStep::env`], it stands for Cargo's target folder.
pub const TARGET_FOLDER: &str = "$CARGO_TARGET_DIR";

const WORKSPACE_FEATURES: [&str; 2] = [
    "unstable.feature-unification=true",
    "resolver.feature-unification='workspace'",
];
const FORMAT: &str = "--message-format";
const JSON_MESSAGES: &str = "--message-format=json-render-diagnostics";

/// A `cargo` line of a target, with its text filled in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CargoStep {
    pub subcommand: String,
    pub args: Vec<String>,
    pub package: Option<String>,
    /// Stands for `package` where that name is matched against all that the workspace uses.
    pub package_manifest: Option<String>,
    pub manifest: Option<String>,
    pub target: Option<String>,
    pub profile: Option<String>,
    pub features: Vec<String>,
    /// Its package gets the features that it would have under `--workspace`.
    pub workspace_features: bool,
    /// The variables whose values hold paths that only the step can spell.
    pub env: Vec<(String, String)>,
    /// The variables that it has only for its tests, and that must not make anything compile again.
    pub only_for_tests: Vec<String>,
    /// The test programs that it runs, if not all.
    pub share: Option<Share>,
    /// Where its final artifacts go.
    pub out: String,
}

impl CargoStep {
    /// The command line as its user would type it.
    pub fn shown(&self) -> Vec<String> {
        let typed = self.arguments(false, &[]).into_iter();
        let typed = typed.filter(|arg| arg != JSON_MESSAGES);
        ["cargo".to_owned()].into_iter().chain(typed).collect()
    }

    fn kind(&self) -> Subcommand {
        Subcommand::of(&self.subcommand)
    }

    pub(crate) fn run(&self) -> io::Result<ExitStatus> {
        let (root, out) = (text(&env::current_dir()?), Path::new(&self.out));
        let folder = env::var(FOLDER_VARIABLE).ok();
        let runs_tests = folder.is_some() && self.can_run_tests(&root);
        let command = |option| self.command(&root, folder.as_deref(), runs_tests, option);
        let mut cargo = command(None)?;
        match (self.kind(), folder.as_deref().map(Path::new)) {
            (Subcommand::Doc, Some(folder)) => {
                // Cargo adds to whatever other packages' pages it finds there.
                remove_documentation(folder)?;
                let status = cargo.status()?;
                copy_documentation(folder, out)?;
                Ok(status)
            }
            _ if self.makes_artifacts() => copy_artifacts(&mut cargo, out, folder.is_some()),
            _ if runs_tests && self.must_skip_doctests() => {
                // `--tests` alone would not build the examples, which a test may start.
                match command(Some("--no-run"))?.status()? {
                    built if !built.success() => Ok(built),
                    _ => test_run::run(command(Some("--tests"))?, self.share.as_ref()),
                }
            }
            _ if runs_tests => test_run::run(cargo, self.share.as_ref()),
            _ => Err(cargo.exec()),
        }
    }

    /// Whether Cargo would run doctests that are another shard's.
    fn must_skip_doctests(&self) -> bool {
        self.share.as_ref().is_some_and(|it| !it.has_doctests())
            && !self.has("--tests")
            && !self.has("--all-targets")
    }

    /// Cargo, with one more `option` than the user gave.
    fn command(
        &self,
        root: &str,
        folder: Option<&str>,
        runs_tests: bool,
        option: Option<&str>,
    ) -> io::Result<Command> {
        let start = self.start();
        let mut cargo = Command::new("cargo");
        cargo
            .env_remove(FOLDER_VARIABLE)
            .current_dir(path::join(root, start));
        self.set_paths(&mut cargo, root, folder);
        let mut settings = Vec::new();
        for key in ["target-dir", "build-dir"] {
            let value = folder.map(toml::Value::from);
            settings.extend(value.map(|it| format!("build.{key}={it}")));
        }
        if self.workspace_features {
            cargo.env(CHANNEL_VARIABLE, "dev");
            settings.extend(WORKSPACE_FEATURES.map(String::from));
        }
        let runner = runs_tests.then(|| self.runner(&mut cargo));
        settings.extend(runner.as_ref().map(Runner::setting).transpose()?);
        let mut line = self.arguments(folder.is_some(), &settings);
        line.splice(1..1, option.map(String::from));
        if !start.is_empty() {
            self.make_paths_absolute(&mut line, root);
        }
        if folder.is_some() && self.kind() == Subcommand::Nextest {
            configure_nextest(&mut cargo, &mut line, &path::join(root, &self.out))?;
        }
        cargo.args(line);
        Ok(cargo)
    }

    /// Where Cargo starts. It finds configuration only from there upwards, and no option makes an
    /// alias or a plug-in heed a file.
    fn start(&self) -> &str {
        let manifest = self.manifest.as_deref().unwrap_or_default();
        let is_configured = |folder: &&str| {
            let mut files = CONFIG_FILES.iter();
            files.any(|name| Path::new(&path::join(folder, name)).is_file())
        };
        let mut folders = path::ancestors(path::parent(manifest));
        folders.find(is_configured).unwrap_or_default()
    }

    /// Arguments name files from the root, wherever Cargo starts.
    fn make_paths_absolute(&self, line: &mut [String], root: &str) {
        let is_path = |word: &str| {
            let is_output = !self.out.is_empty() && path::beneath(&self.out, word).is_some();
            is_output || word.contains(['/', '.']) && Path::new(word).exists()
        };
        let mut previous = String::new();
        for word in line {
            let start = word.find('=').filter(|_| word.starts_with('-'));
            let start = start.map_or(0, |it| it + 1);
            let option = if start > 0 {
                &word[..start - 1]
            } else {
                &previous
            };
            if !matches!(option, "--features" | "-F") && is_path(&word[start..]) {
                word.replace_range(start.., &path::join(root, &word[start..]));
            }
            previous.clone_from(word);
        }
    }

    fn set_paths(&self, cargo: &mut Command, root: &str, folder: Option<&str>) {
        for (name, value) in &self.env {
            // After a slash, the user has already said where the path starts.
            let value = value.replace(&format!("/{ROOT_MARK}"), "/");
            let value = value.replace(ROOT_MARK, &format!("{root}/"));
            cargo.env(
                name,
                value.replace(TARGET_FOLDER, folder.unwrap_or(TARGET_FOLDER)),
            );
        }
    }

    /// Whether it can take the place of a runner. Cargo prefers one that is set for a platform by
    /// name, but refuses two that match by `cfg`.
    fn can_run_tests(&self, root: &str) -> bool {
        let (start, home) = (path::join(root, self.start()), env::var("CARGO_HOME"));
        let files = || ConfigFile::on_disk(&start, home.as_deref().unwrap_or(root), &mut |_| {});
        self.kind() == Subcommand::Test
            && !self.has("--no-run")
            && !self.has("--config")
            && !files().iter().any(ConfigFile::has_cfg_runner)
    }

    fn runner(&self, cargo: &mut Command) -> Runner {
        let mut env = Vec::new();
        for name in &self.only_for_tests {
            env.extend(env::var(name).map(|value| (name.clone(), value)));
            cargo.env_remove(name);
        }
        Runner { env }
    }

    fn makes_artifacts(&self) -> bool {
        self.kind().makes_artifacts(self.has("--no-run"))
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

    /// `settings` are values for `--config`.
    fn arguments(&self, confined: bool, settings: &[String]) -> Vec<String> {
        let (own, passed_on) = self.split_args();
        let (kind, mut line) = (self.kind(), vec![self.subcommand.clone()]);
        let compiles = kind.compiles();
        if compiles {
            line.extend(settings.iter().map(|it| format!("--config={it}")));
        }
        line.extend_from_slice(own);

        // A bare name would be turned on in every member that has it.
        let owner = self.package.as_ref().filter(|_| self.workspace_features);
        let features = self.features.iter().map(|name| match owner {
            Some(package) if !name.contains('/') => format!("{package}/{name}"),
            _ => name.clone(),
        });
        let features = Some(Vec::from_iter(features).join(",")).filter(|it| !it.is_empty());
        let profile = match kind {
            Subcommand::Nextest => "--cargo-profile",
            _ => "--profile",
        };
        let mut options = match self.package_manifest {
            Some(_) => vec![("--manifest-path", &self.package_manifest)],
            None => vec![
                ("--manifest-path", &self.manifest),
                ("--package", &self.package),
            ],
        };
        if kind != Subcommand::Fmt {
            options.extend([("--target", &self.target), (profile, &self.profile)]);
            options.push(("--features", &features));
        }
        for (option, value) in options {
            line.extend(value.iter().flat_map(|it| [option.to_owned(), it.clone()]));
        }

        let checks = passed_on.iter().any(|arg| arg == "--check");
        let defaults = [
            ("--offline", confined && compiles),
            ("--locked", confined && compiles),
            ("--check", confined && kind == Subcommand::Fmt && !checks),
            ("--no-fail-fast", kind == Subcommand::Test),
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
}

/// nextest keeps its reports in `target/` at the root, whatever Cargo's target folder is.
fn configure_nextest(cargo: &mut Command, line: &mut Vec<String>, out: &str) -> io::Result<()> {
    let file = env::temp_dir().join("nextest-store.toml");
    fs::write(&file, format!("store.dir = {}", toml::Value::from(out)))?;
    line.insert(1, format!("--tool-config-file=graph:{}", file.display()));
    // `--junit` reads the tests from the log.
    if env::var_os("NEXTEST_STATUS_LEVEL").is_none() {
        cargo.env("NEXTEST_STATUS_LEVEL", "skip");
    }
    Ok(())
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
