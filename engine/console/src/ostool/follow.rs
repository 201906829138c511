//! Following a run file while a session runs.

use super::keys;
use super::parse::parse;
use super::run_file::RunFile;
use super::variables::RunFileVariables;
use crate::failure::{ConsoleFailure, OrCannot, Result};
use crate::placeholders::Placeholders;
use crate::program::ConsoleProgram;
use graph_kdl::Text;
use graph_kdl::console::{ConsoleSpec, ConsoleStep, Device, JoinMode, LaneSpec, PatternSpec};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

impl RunFile {
    /// Empty for a console that has no run file.
    pub(crate) fn of(
        console: &ConsoleSpec,
        placeholders: Placeholders<'_>,
        scratch: &str,
    ) -> Result<Self> {
        let Some(path) = console.device.config() else {
            return Ok(Self::default());
        };
        let path = placeholders.string(path)?;
        let action = format!("read the run file {path}");
        let toml = fs::read(&path).or_cannot(&action)?;
        let variables = RunFileVariables {
            path: &path,
            temporary: scratch,
            env: &mut |name| env::var(name).unwrap_or_default(),
        };
        let file = parse(&toml, variables).or_cannot(&action)?;
        let (foreign, other) = match console.device {
            Device::Qemu(_) => (keys::FOR_BOARDS, "serial"),
            _ => (keys::FOR_QEMU, "qemu"),
        };
        match file.first_of(foreign) {
            Some(key) => Err(ConsoleFailure::new(format!(
                "`{key}` in {path} has a meaning only for a `{other}` console"
            ))),
            None => Ok(file),
        }
    }

    /// Fails if a test may be left out that the target has not `accepted` to do without.
    pub(crate) fn check_ignored_keys(&self, accepted: &[String]) -> Result<()> {
        let mut ignored = self
            .ignored
            .iter()
            .filter(|it| !accepted.contains(&it.name));
        let Some(warning) = ignored
            .find(|it| it.may_hold_a_test())
            .map(|it| it.warning())
        else {
            return Ok(());
        };
        let (path, help) = (
            warning.span.file.unwrap_or_default(),
            warning.help.unwrap_or_default(),
        );
        Err(ConsoleFailure::new(format!(
            "{path}: {}\n  help: {help}",
            warning.message
        )))
    }

    pub(crate) fn has_fail_patterns(&self) -> bool {
        let mut steps = self.shell_check_steps.iter();
        !self.fail_regex.is_empty() || steps.any(|step| step.get_ref().fail_regex.is_some())
    }

    /// What it asks of the console `on`, after any script.
    pub(crate) fn steps(&self, on: usize) -> Vec<ConsoleStep> {
        let success = (!self.success_regex.is_empty()).then(|| {
            expect(
                on,
                self.success_regex.iter().map(|it| regex(it)).collect(),
                None,
            )
        });
        if self.shell_check_steps.is_empty() {
            // Without a command to type, a success pattern may come before the prompt, or be it.
            let prompt = (self.shell_prefix.as_ref())
                .filter(|_| self.shell_init_cmd.is_some() || success.is_none());
            let prompt = prompt.map(|prompt| expect_prompt(on, prompt));
            let command = self.shell_init_cmd.as_ref().map(|it| send(on, it));
            return [prompt, command, success].into_iter().flatten().collect();
        }
        let Some(success) = success else {
            return self.shell_checks(on);
        };
        // A file with both forms must meet both, in any order.
        let lane = |exit, steps: Vec<ConsoleStep>| ConsoleStep::Parallel {
            exit,
            lanes: vec![LaneSpec {
                name: "success_regex".to_owned(),
                steps: steps.into(),
            }],
        };
        let (start, wait) = (
            lane(JoinMode::None, vec![success]),
            lane(JoinMode::All, Vec::new()),
        );
        [vec![start], self.shell_checks(on), vec![wait]].concat()
    }

    /// As in ostool, a step's prompt and patterns lose the white space around them.
    fn shell_checks(&self, on: usize) -> Vec<ConsoleStep> {
        let patterns = |list: &Option<Vec<String>>| -> Vec<PatternSpec> {
            list.iter().flatten().map(|it| regex(it.trim())).collect()
        };
        let (mut steps, mut prompt) = (Vec::new(), "");
        for check in self.shell_check_steps.iter().map(toml::Spanned::get_ref) {
            prompt = check.shell_prefix.as_deref().map_or(prompt, str::trim);
            steps.extend(check.shell_cmd.as_ref().map(|_| expect_prompt(on, prompt)));
            steps.push(ConsoleStep::FailOn {
                on,
                patterns: patterns(&check.fail_regex),
            });
            steps.extend(check.shell_cmd.as_ref().map(|it| send(on, it)));
            if check.success_regex.is_some() {
                let timeout = check.timeout.map(Duration::from_secs);
                steps.push(expect(on, patterns(&check.success_regex), timeout));
            }
        }
        steps
    }

    pub(crate) fn start_reset(&self) -> Result<Option<ConsoleProgram>> {
        self.board_reset_cmd.as_deref().map(start).transpose()
    }

    pub(crate) fn power_off(&self) -> Result<()> {
        let Some(script) = &self.board_power_off_cmd else {
            return Ok(());
        };
        let mut command = start(script)?;
        command.wait();
        command.has_succeeded("board_power_off_cmd").map(drop)
    }
}

fn start(script: &str) -> Result<ConsoleProgram> {
    ConsoleProgram::start(
        Command::new("sh").args(["-c", script]).stdin(Stdio::null()),
        false,
    )
}

fn regex(source: &str) -> PatternSpec {
    PatternSpec::Regex(Text::literal(source))
}

fn expect(on: usize, patterns: Vec<PatternSpec>, timeout: Option<Duration>) -> ConsoleStep {
    ConsoleStep::Expect {
        on,
        patterns,
        timeout,
    }
}

fn expect_prompt(on: usize, prompt: &str) -> ConsoleStep {
    expect(on, vec![PatternSpec::Text(Text::literal(prompt))], None)
}

fn send(on: usize, command: &str) -> ConsoleStep {
    let line = Text::literal(command.trim_end_matches(['\r', '\n']));
    ConsoleStep::Send {
        on,
        line,
        echo: true,
    }
}
