//! Spares each test the hashing of the Rust toolchain, which takes as long as a small build.

use crate::project::{Project, snapshot};
use graph_cache::store::Store;
use graph_cache::{Digests, Stamp};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

/// The files of a cache that knows the digests of the toolchain's largest files, and nothing else.
static CACHE: LazyLock<Vec<(PathBuf, Vec<u8>)>> = LazyLock::new(|| {
    let project = Project::empty();
    let digests = Digests::new(Arc::new(Store::open(project.cache())), true);
    let large = project.shell(
        r#"cd "$(rustc --print sysroot)"; host=$(rustc --print host-tuple)
        find "$(pwd -P)/bin" "$(pwd -P)"/lib/*.so* "$(pwd -P)/lib/rustlib/$host" -type f -size +4M"#,
    );
    for path in large.stdout.lines() {
        digests.of_shared(path.as_ref(), Stamp::of(path)).unwrap();
    }
    let files = snapshot(&project.cache()).into_iter();
    let files = files.filter(|(_, (kind, _))| *kind == "file");
    files.map(|(path, (_, bytes))| (path, bytes)).collect()
});

pub(super) fn add_digests(project: &Project) {
    for (path, bytes) in &*CACHE {
        project.write(project.cache().join(path), bytes);
    }
}
