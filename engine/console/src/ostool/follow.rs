//! Following a run file while a session runs.

use super::Config;
use crate::failure::{Context, Failure, Result};
use crate::fill::Fill;
use crate::program::Program;
use graph_kdl::Text;
use graph_kdl::console::{Device, Match, Step};
use std::process::{Command, Stdio};
use std::{env, fs};

const QEMU_KEYS: &[&str] = &["args", "to_bin", "uefi"];
const UBOOT_KEYS: &[&str] = &[
    "serial",
    "baud_rate",
    "dtb_file",
    "kernel_load_addr",
    "fit_load_addr",
    "board_reset_cmd",
    "board_power_off_cmd",
    "uboot_cmd",
    "net",
];

impl Config {
    /// Empty for a device that has no run file.
    pub(crate) fn of(device: &Device, fill: Fill<'_>, scratch: &str) -> Result<Self> {
        let Some(path) = device.config().map(|path| fill.string(path)).transpose()? else {
            return Ok(Self::default());
        };
        let action = format!("read the run file {path}");
        let toml = fs::read(&path).or_cannot(&action)?;
        let mut env = |name: &str| env::var(name).unwrap_or_default();
        let config = Self::read(&path, &toml, scratch, &mut env).or_cannot(&action)?;
        let (foreign, other) = match device {
            Device::Qemu(_) => (UBOOT_KEYS, "serial"),
            _ => (QEMU_KEYS, "qemu"),
        };
        match config.first_of(foreign) {
            Some(key) => Err(Failure::new(format!(
                "`{key}` in {path} has a meaning only for a `{other}` console"
            ))),
            None => Ok(config),
        }
    }

    /// What it asks of the console `on`, after any script.
    pub(crate) fn steps(&self, on: usize) -> Vec<Step> {
        let expect = |patterns| Step::Expect {
            on,
            patterns,
            timeout: None,
        };
        let mut steps = Vec::new();
        if let Some(prompt) = &self.shell_prefix {
            steps.push(expect(vec![Match::Text(Text::literal(prompt))]));
        }
        if let Some(command) = &self.shell_init_cmd {
            let (line, echo) = (Text::literal(command), true);
            steps.push(Step::Send { on, line, echo });
        }
        if !self.success_regex.is_empty() {
            let patterns = self.success_regex.iter().map(Text::literal);
            steps.push(expect(patterns.map(Match::Regex).collect()));
        }
        steps
    }

    pub(crate) fn start_reset(&self) -> Result<Option<Program>> {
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

fn start(script: &str) -> Result<Program> {
    Program::start(
        Command::new("sh").args(["-c", script]).stdin(Stdio::null()),
        false,
    )
}
