//! Access control lists.

use std::path::Path;

/// For a folder that actions write in. A default list that it has inherited would take the place of
/// their umask, and their outputs' modes would depend on where the checkout is.
pub fn remove_default_acl(folder: &Path) {
    // Few folders have one, and some file systems have none.
    _ = rustix::fs::removexattr(folder, "system.posix_acl_default");
}
