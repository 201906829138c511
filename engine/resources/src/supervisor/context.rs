//! What a supervisor has from start to end.

use crate::locks::folder::LockFolder;
use crate::locks::inherited::InheritedLocks;
use crate::request::{BoardNotice, BoardRequest, OnLoss};
use graph_process::{Cancel, Scratch};
use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

pub(super) struct SupervisorContext<'a> {
    pub request: &'a BoardRequest,
    pub folder: &'a Arc<LockFolder>,
    pub inherited: &'a InheritedLocks,
    pub scratch: &'a Scratch,
    pub cancel: &'a Cancel,
    pub on_loss: OnLoss,

    /// Stay open until the boards are free, whatever happens to the supervisor.
    pub kept_open: Vec<BorrowedFd<'a>>,
    /// The arguments that start this program as a supervisor.
    pub own_args: &'a [OsString],
    pub notify: &'a dyn Fn(BoardNotice),
}

impl SupervisorContext<'_> {
    pub(super) fn warn(&self, text: String) {
        (self.notify)(BoardNotice::Warning(text));
    }
}
