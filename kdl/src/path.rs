//! Paths and globs, in one spelling.

use crate::{Diagnostic, Placeholder, Text};

/// Without `.` parts, doubled slashes or a closing slash. The root itself is `.`.
pub(crate) fn normal(path: &str) -> String {
    let kept: Vec<_> = path
        .split('/')
        .filter(|part| !matches!(*part, "" | "."))
        .collect();
    match (path.starts_with('/'), kept.join("/")) {
        (true, joined) => format!("/{joined}"),
        (false, joined) if joined.is_empty() && !path.is_empty() => ".".into(),
        (false, joined) => joined,
    }
}

fn is_normal(path: &str) -> bool {
    let mut names = path.as_bytes().split(|&byte| byte == b'/');
    names.all(|name| !matches!(name, b"" | b"."))
}

/// A path that may hold `{{file}}`, `{{dir}}` and `{{stem}}`, but no other placeholder.
pub(crate) fn per_file(text: Text) -> Result<Text, Diagnostic> {
    let text = text.flatten();
    if text.as_literal().is_some_and(is_normal) {
        return Ok(text);
    }
    if let Some(placeholder) = text
        .placeholders()
        .into_iter()
        .find(|placeholder| !placeholder.is_per_file())
    {
        let error = Diagnostic::new(
            format!("`{placeholder}` cannot be part of this path"),
            &text.span,
        );
        return Err(match placeholder {
            Placeholder::Out => error
                .help("leave it out: `outputs`, `depfile` and `stdout=` are under {{out}} already"),
            Placeholder::Root => error.help("leave it out: paths are relative to the root"),
            _ => error.help("only variables, {{file}}, {{dir}} and {{stem}} can"),
        });
    }
    let masked = text.masked();
    if masked.is_empty() {
        return Err(
            Diagnostic::new("this path is empty", &text.span).help("name a file, or remove it")
        );
    }
    Ok(text.unmask(&[normal(&masked)]).swap_remove(0))
}

/// The same, for a path that must stay beneath `folder`.
pub(crate) fn confined(text: Text, folder: &str) -> Result<Text, Diagnostic> {
    let text = per_file(text)?;
    let masked = text.masked();
    if masked.starts_with('/') || masked == "." || masked.split('/').any(|part| part == "..") {
        let error = Diagnostic::new(format!("`{text}` is not inside {folder}"), &text.span);
        return Err(error.help("write a relative path with no `..` in it"));
    }
    Ok(text)
}
