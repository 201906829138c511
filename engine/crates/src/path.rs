//! Paths as text, normalised without asking the file system. The root is the empty string.

/// `path` as seen from `folder`, with no `.`, and `..` only at the start.
pub fn join(folder: &str, path: &str) -> String {
    let folder = if path.starts_with('/') { "/" } else { folder };
    let is_normal = |it: &str| {
        let mut parts = it
            .strip_prefix('/')
            .unwrap_or(it)
            .as_bytes()
            .split(|&it| it == b'/');
        parts.all(|part| !matches!(part, b"" | b"." | b".."))
    };
    match folder {
        _ if !is_normal(path) => {}
        _ if folder.is_empty() || path.starts_with('/') => return path.into(),
        _ if is_normal(folder) => return [folder, "/", path].concat(),
        _ => {}
    }
    let absolute = folder.starts_with('/');
    let mut parts: Vec<&str> = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." if absolute || parts.last().is_some_and(|last| *last != "..") => {
                parts.pop();
            }
            _ => parts.push(part),
        }
    }
    let joined = parts.join("/");
    if absolute {
        format!("/{joined}")
    } else {
        joined
    }
}

/// The folder that holds `path`.
pub fn parent(path: &str) -> &str {
    match path.rfind('/') {
        Some(0) => "/",
        Some(slash) => &path[..slash],
        None => "",
    }
}

/// The last part of `path`.
pub fn name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// `folder` and those around it, innermost first, as far as the text names them.
pub fn ancestors(folder: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(folder), |folder| {
        (!matches!(name(folder), "" | "..")).then(|| parent(folder))
    })
}

/// What is left of `path` after `folder`, if it is that folder or lies in it.
pub fn beneath<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder)?;
    let rest = match folder {
        "" if rest.starts_with('/') => return None,
        "" | "/" => rest,
        _ if rest.is_empty() => rest,
        _ => rest.strip_prefix('/')?,
    };
    (rest != ".." && !rest.starts_with("../")).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_may_leave_the_root() {
        assert_eq!(join("a/b", "./../c//d/"), "a/c/d");
        assert_eq!(join("a", "../../../x"), "../../x");
        assert_eq!(join("a", "/usr/../../x"), "/x");
        assert_eq!(Vec::from_iter(ancestors("a/b")), ["a/b", "a", ""]);
        assert_eq!(Vec::from_iter(ancestors("../b")), ["../b", ".."]);
        assert_eq!(Vec::from_iter(ancestors("/a")), ["/a", "/"]);
        assert_eq!(beneath("a", "a/b"), Some("b"));
        assert_eq!(beneath("a", "ab"), None);
        assert_eq!(beneath("", "../a"), None);
    }
}
