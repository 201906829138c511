//! Removes the lasting folders that actions have moved on from, as their variables changed.

use crate::layout::{Layout, entries};
use std::cmp::Reverse;
use std::fs::{self, File};
use std::io;

/// Beside the one in use, so that going back and forth between two values stays incremental.
const EARLIER_FOLDERS: usize = 1;

/// Marks a locked folder as the newest of `user`, and gives up that user's oldest.
pub(crate) fn claim(layout: &Layout, user: &str) -> io::Result<()> {
    let mark = |layout: &Layout| layout.users().join(user);
    let is_new = !mark(layout).exists();
    fs::create_dir_all(layout.users())?;
    File::create(mark(layout))?;
    let Some(parent) = layout.0.parent().filter(|_| is_new) else {
        return Ok(());
    };
    let others = entries(parent).filter(|it| *it != layout.0).map(Layout);
    let mut earlier: Vec<_> = others
        .filter_map(|it| Some((mark(&it).metadata().ok()?.modified().ok()?, it)))
        .collect();
    earlier.sort_by_key(|(used, _)| Reverse(*used));
    for (_, old) in earlier.iter().skip(EARLIER_FOLDERS) {
        fs::remove_file(mark(old))?;
        // The lock file stays, since another action may be about to wait on it.
        let lock = File::create(old.lock())?;
        if lock.try_lock().is_ok() && entries(&old.users()).next().is_none() {
            old.clear()?;
        }
    }
    Ok(())
}
