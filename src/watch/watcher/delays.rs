//! How long a build is put off, so that it does not start in the middle of an edit.

use std::time::Duration;

/// The quiet after a finished save.
pub(super) const AFTER_A_SAVE: Duration = Duration::from_millis(3);
/// The quiet after anything that looks unfinished, such as an open file or a branch switch.
pub(super) const AFTER_TURMOIL: Duration = Duration::from_millis(100);
pub(super) const LONGEST_DELAY: Duration = Duration::from_secs(2);
