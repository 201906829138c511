//! What a run file holds.

use super::keys::IgnoredKey;
use serde::Deserialize;
use toml::Spanned;

/// A run file, with its variables replaced.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RunFile {
    pub(crate) fail_regex: Vec<String>,
    /// In seconds, and 0 for none.
    pub(crate) timeout: Option<u64>,
    pub(crate) initramfs: Option<String>,
    pub(crate) cmdline: Option<String>,

    /// From ostool 0.28. The three keys after it are the older form.
    pub(super) shell_check_steps: Vec<Spanned<ShellCheckStep>>,
    pub(super) success_regex: Vec<String>,
    pub(super) shell_prefix: Option<String>,
    pub(super) shell_init_cmd: Option<String>,

    pub(crate) args: Vec<String>,
    pub(crate) to_bin: bool,
    pub(crate) uefi: bool,

    pub(crate) serial: Option<String>,
    pub(crate) baud_rate: Option<String>,
    pub(crate) dtb_file: Option<String>,
    pub(crate) kernel_load_addr: Option<String>,
    pub(crate) fit_load_addr: Option<String>,
    pub(crate) bootm_addr: Option<String>,
    pub(crate) board_reset_cmd: Option<String>,
    pub(crate) board_power_off_cmd: Option<String>,
    pub(crate) uboot_cmd: Vec<String>,
    pub(crate) net: BoardNetwork,

    /// The known keys that the file sets.
    #[serde(skip)]
    pub(super) keys: Vec<String>,
    #[serde(skip)]
    pub(super) ignored: Vec<IgnoredKey>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ShellCheckStep {
    /// Without one, that of the step before.
    pub(super) shell_prefix: Option<String>,
    pub(super) shell_cmd: Option<String>,
    pub(super) success_regex: Option<Vec<String>>,
    pub(super) fail_regex: Option<Vec<String>>,
    /// In seconds, from when the command has been typed.
    pub(super) timeout: Option<u64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct BoardNetwork {
    pub(crate) interface: Option<String>,
    pub(crate) board_ip: Option<String>,
    pub(crate) gatewayip: Option<String>,
    pub(crate) netmask: Option<String>,
    pub(crate) tftp_dir: Option<String>,
}

impl RunFile {
    /// The first of these keys that the file sets.
    pub(crate) fn first_of(&self, keys: &[&str]) -> Option<&str> {
        (self.keys.iter().map(String::as_str)).find(|key| keys.contains(key))
    }

    /// Whether it says what a pass looks like.
    pub(crate) fn has_verdict(&self) -> bool {
        !self.success_regex.is_empty() || !self.shell_check_steps.is_empty()
    }
}
