//! The keys of a run file, and what becomes of those that belong to other tools.

use graph_kdl::{Diagnostic, Span};

const COMMON: &[&str] = &[
    "fail_regex",
    "timeout",
    "initramfs",
    "cmdline",
    "shell_check_steps",
    "success_regex",
    "shell_prefix",
    "shell_init_cmd",
];
pub(super) const FOR_QEMU: &[&str] = &["args", "to_bin", "uefi"];
pub(super) const FOR_BOARDS: &[&str] = &[
    "serial",
    "baud_rate",
    "dtb_file",
    "kernel_load_addr",
    "fit_load_addr",
    "bootm_addr",
    "board_reset_cmd",
    "board_power_off_cmd",
    "uboot_cmd",
    "net",
];
pub(super) const IN_NET: &[&str] = &["interface", "board_ip", "gatewayip", "netmask", "tftp_dir"];

/// A key with one of these words in its name probably runs or judges something.
const TEST_WORDS: &[&str] = &[
    "test", "command", "cmd", "script", "step", "check", "expect", "assert", "regex", "success",
    "fail",
];

pub(super) fn top_level() -> Vec<&'static str> {
    [COMMON, FOR_QEMU, FOR_BOARDS].concat()
}

/// A key that ostool does not read either.
#[derive(Debug)]
pub(super) struct IgnoredKey {
    pub(super) name: String,
    pub(super) span: Span,
}

impl IgnoredKey {
    /// An error if it is more likely a mistake in one of the `known` keys.
    pub(super) fn new(name: &str, span: Span, known: &[&str]) -> Result<Self, Diagnostic> {
        let unknown = Diagnostic::new(format!("unknown key `{name}`"), &span);
        let unknown = match name {
            "shell_cmd" | "shell_init_steps" => unknown.help("write it as `[[shell_check_steps]]`"),
            _ => unknown.suggest(&name.to_ascii_lowercase(), known),
        };
        match unknown.help {
            Some(_) => Err(unknown),
            None => Ok(Self {
                name: name.to_owned(),
                span,
            }),
        }
    }

    /// Passing over it could let a guest pass whose real test never ran.
    pub(super) fn may_hold_a_test(&self) -> bool {
        let name = self.name.to_ascii_lowercase();
        let is_test_word =
            |word: &str| TEST_WORDS.contains(&word.strip_suffix('s').unwrap_or(word));
        (name.split(['_', '-', '.'])).any(|word| TEST_WORDS.contains(&word) || is_test_word(word))
    }

    pub(super) fn warning(&self) -> Diagnostic {
        let name = &self.name;
        if self.may_hold_a_test() {
            let message = format!("`{name}` may hold a test, and only another tool reads it");
            Diagnostic::new(message, &self.span).help(format!(
                "a target with this file fails until its console says `{{ ignore {name:?}; }}`; first make sure that the other keys or a `script` do the test"
            ))
        } else {
            Diagnostic::new(
                format!("`{name}` is another tool's key, and has no effect"),
                &self.span,
            )
            .help(format!(
                "to accept that, add `{{ ignore {name:?}; }}` to the console"
            ))
        }
    }
}
