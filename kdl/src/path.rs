//! Paths and globs, in one spelling.

use crate::{Diagnostic, Hole, Part, Text};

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

/// Stands for a hole while the text around it is treated as a path. No path can hold it.
const HOLE: &str = "\0";

fn outline(text: &Text) -> String {
    text.string(&|_| vec![HOLE.into()])
}

/// A path that may hold `{{file}}`, `{{dir}}` and `{{stem}}`, but no other hole.
pub(crate) fn per_file(text: Text) -> Result<Text, Diagnostic> {
    if let Some(hole) = text.holes().into_iter().find(|hole| !hole.is_per_file()) {
        let error = Diagnostic::new(format!("`{hole}` cannot be part of this path"), &text.span);
        return Err(match hole {
            Hole::Out => error
                .help("leave it out: `outputs`, `depfile` and `stdout=` are under {{out}} already"),
            Hole::Root => error.help("leave it out: paths are relative to the root"),
            _ => error.help("only variables, {{file}}, {{dir}} and {{stem}} can"),
        });
    }
    let outline = outline(&text);
    if outline.is_empty() {
        return Err(
            Diagnostic::new("this path is empty", &text.span).help("name a file, or remove it")
        );
    }
    let mut holes = text.holes().into_iter();
    let mut parts = Vec::new();
    for (index, piece) in normal(&outline).split(HOLE).enumerate() {
        if index > 0 {
            parts.extend(holes.next().cloned().map(Part::Hole));
        }
        Part::push_literal(&mut parts, piece);
    }
    parts.shrink_to_fit();
    Ok(Text {
        parts,
        span: text.span,
    })
}

/// The same, for a path that must stay beneath `folder`.
pub(crate) fn confined(text: Text, folder: &str) -> Result<Text, Diagnostic> {
    let text = per_file(text)?;
    let outline = outline(&text);
    if outline.starts_with('/') || outline == "." || outline.split('/').any(|part| part == "..") {
        let error = Diagnostic::new(format!("`{text}` is not inside {folder}"), &text.span);
        return Err(error.help("write a relative path with no `..` in it"));
    }
    Ok(text)
}
