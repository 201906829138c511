//! Where things are in a workspace. Every path is relative to the root, which is the empty path.

use graph_crates::path as text;

/// Marks the root, and declares the root package.
pub const ROOT_FILE: &str = "graph.kdl";
/// Holds the other packages.
pub const TARGETS: &str = "targets";
/// Holds all outputs.
pub const OUT: &str = "graph-out";
/// What `graph` keeps about one checkout.
pub const STATE: &str = "graph-out/.graph";
/// The build database.
pub const DATABASE: &str = "graph-out/.graph/database";

pub fn package_file(package: &str) -> String {
    match package {
        "" => ROOT_FILE.to_owned(),
        _ => format!("{TARGETS}/{package}.kdl"),
    }
}

/// The package and the name of `//package:name`.
pub fn split_label(label: &str) -> (&str, &str) {
    let label = label.trim_start_matches('/');
    label.rsplit_once(':').unwrap_or((label, ""))
}

pub fn out_folder(label: &str) -> String {
    match split_label(label) {
        ("", name) => [OUT, "/", name].concat(),
        (package, name) => [OUT, "/", package, "/", name].concat(),
    }
}

/// Whether it is the folder of all outputs, or lies there.
pub fn is_output(path: &str) -> bool {
    text::beneath(OUT, path).is_some()
}

pub fn join(folder: &str, name: &str) -> String {
    match (folder, name) {
        ("", only) | (only, "") => only.to_owned(),
        ("/", _) => [folder, name].concat(),
        _ => [folder, "/", name].concat(),
    }
}

/// The folder and the name of a path.
pub fn split(path: &str) -> (&str, &str) {
    (text::parent(path), text::name(path))
}

/// The rest of `path`, if it lies beneath `folder`. Only the root lies beneath itself, so
/// `beneath("", path)` tells whether a path is in the workspace.
pub fn beneath<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    text::beneath(folder, path).filter(|rest| !rest.is_empty() || folder.is_empty())
}

/// The folders above a path, innermost first, without the root.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/')
        .map(|(at, _)| &path[..at])
        .filter(|folder| !folder.is_empty())
}

/// Without `.`, doubled or trailing slashes, and `..` where it undoes a name.
pub fn normalize(path: &str) -> String {
    text::join("", path)
}

/// The path as the system wants it: the root is `.`.
pub fn on_disk(path: &str) -> &str {
    if path.is_empty() { "." } else { path }
}
