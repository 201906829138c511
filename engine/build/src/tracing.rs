//! Whether actions can be traced here.

use graph_action::{ActionError, ErrorContext};
use std::sync::OnceLock;

/// Whether this machine lets actions be traced. It is asked only by a build that has to know.
pub(crate) fn can_trace() -> Result<bool, ActionError> {
    static KNOWN: OnceLock<bool> = OnceLock::new();
    let ask = || graph_process::can_trace().cannot("start a process");
    KNOWN
        .get()
        .copied()
        .map_or_else(|| ask().map(|answer| *KNOWN.get_or_init(|| answer)), Ok)
}
