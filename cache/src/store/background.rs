//! Large outputs are copied into the store while the build goes on.
//!
//! Their result is recorded at once. Another process that finds it too early takes it for lost.

use super::blob::CapturedFile;
use super::{Blob, Store};
use parking_lot::{Condvar, Mutex};
use std::collections::VecDeque;
use std::sync::Arc;
use std::{io, thread};

/// A smaller file is copied about as soon as a thread starts.
const LARGE: u64 = 4 << 20;

#[derive(Default)]
pub(super) struct Copies {
    state: Mutex<CopyQueue>,
    one_ended: Condvar,
}

#[derive(Default)]
struct CopyQueue {
    /// While there are any, a thread is at the first.
    files: VecDeque<CapturedFile>,
    error: Option<io::Error>,
}

impl Store {
    /// Returns false if the caller has to copy it.
    pub(super) fn copy_later(self: &Arc<Self>, file: &CapturedFile) -> bool {
        let (mut state, store) = (self.copies.state.lock(), self.clone());
        let start = || {
            thread::Builder::new()
                .spawn(move || store.copy_all())
                .is_ok()
        };
        let is_taken = file.blob.size >= LARGE && (!state.files.is_empty() || start());
        state.files.extend(is_taken.then(|| file.clone()));
        is_taken
    }

    fn copy_all(&self) {
        let mut next = self.copies.state.lock().files.front().cloned();
        while let Some(file) = next {
            let copied = (self.disk).unless_read_only(|| self.put_file(&file).map(drop));
            let mut state = self.copies.state.lock();
            state.error = state.error.take().or(copied.err());
            state.files.pop_front();
            next = state.files.front().cloned();
            self.copies.one_ended.notify_all();
        }
    }

    pub(super) fn wait_for_copy(&self, blob: Blob) {
        let is_queued = |state: &mut CopyQueue| state.files.iter().any(|it| it.blob == blob);
        if blob.size >= LARGE {
            (self.copies.one_ended).wait_while(&mut self.copies.state.lock(), is_queued);
        }
    }

    /// Waits until each result that was put has its contents. The error is the first since last time.
    pub fn flush(&self) -> io::Result<()> {
        let mut state = self.copies.state.lock();
        (self.copies.one_ended).wait_while(&mut state, |it| !it.files.is_empty());
        state.error.take().map_or(Ok(()), Err)
    }
}
