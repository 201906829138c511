//! The ages that sources have in a private copy.
//!
//! A checkout gives tracked files their times by chance, so those are all equally new. Any other
//! file may be an old product. Those are older, and keep their order, so that a make redoes what
//! it would redo in a shell.

use graph_action::Input;
use graph_cache::store::Content;
use graph_cache::{Observation, Root};
use graph_plan::Tracked;
use std::cmp::Reverse;
use std::io;

/// Returns the files that say what git tracks.
pub(super) fn assign(root: &Root, sources: &mut [Input]) -> io::Result<Vec<Observation<'static>>> {
    let (tracked, mut indexes) = (Tracked::new(root), Vec::new());
    let mut is_tracked = |path: &str| -> io::Result<bool> {
        // A file that is named by its absolute path is not copied.
        Ok(!path.starts_with('/')
            && (tracked.holds(path, &mut indexes)?
                || tracked.holds(
                    &root.join(path).canonicalize()?.to_string_lossy(),
                    &mut indexes,
                )?))
    };
    let modified = |it: &Input| {
        root.join(&it.path)
            .metadata()
            .and_then(|it| it.modified())
            .ok()
    };
    let mut others = Vec::new();
    for input in sources {
        if matches!(input.content, Content::File { .. }) && !is_tracked(&input.path)? {
            others.push((modified(input), input));
        }
    }
    others.sort_by_key(|it| Reverse(it.0));
    for (equals, age) in others.chunk_by_mut(|a, b| a.0 == b.0).zip(1..) {
        equals.iter_mut().for_each(|(_, input)| input.age = age);
    }
    Ok(indexes)
}
