//! Tells the Cargo of a `cargo` step from one that a macro, a runner or a test starts.

use super::CallTool;
use graph_action::layout::split;

/// The plug-ins whose use of Cargo the crate graph knows, and the proxy that may start them.
const KNOWN_PLUG_INS: [&str; 4] = ["cargo-clippy", "cargo-fmt", "cargo-nextest", "rustup"];

/// What a process is to the step.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum StepPart {
    /// `graph`'s own helper, or a wrapper on the way to Cargo.
    #[default]
    Start,
    Cargo,
    PlugIn,
    /// It is no part of one, and nor is anything that it starts.
    None,
}

impl StepPart {
    /// Once the process has started this program.
    pub(crate) fn after(self, tool: CallTool, program: &str) -> Self {
        match self {
            Self::Start | Self::PlugIn if tool == CallTool::Cargo => Self::Cargo,
            Self::Start => Self::Start,
            Self::Cargo | Self::PlugIn if KNOWN_PLUG_INS.contains(&split(program).1) => {
                Self::PlugIn
            }
            _ => Self::None,
        }
    }
}
