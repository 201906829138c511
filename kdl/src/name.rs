//! What may be the name of a target, a package or a variable.

use crate::{Diagnostic, Spanned};

/// The longest name of a folder on Linux.
const LONGEST: usize = 255;

/// Whether it may name a variable.
pub(crate) fn is_word(name: &str) -> bool {
    !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || matches!(c, '-' | '_'))
}

pub(crate) fn check_env(Spanned { value: name, span }: &Spanned<String>) -> Result<(), Diagnostic> {
    let is_refused = |c: char| "=*${".contains(c) || c.is_whitespace() || c.is_control();
    if name.is_empty() || name.contains(is_refused) {
        let message = format!("`{name}` cannot name an environment variable");
        return Err(Diagnostic::new(message, span).help("write one whole name, such as CFLAGS"));
    }
    Ok(())
}

pub(crate) fn check_target(name: &str) -> Result<(), String> {
    check_folder(name)
        .map_err(|why| format!("`{}` cannot name a target: {why}", name.escape_debug()))
}

pub(crate) fn check_package(name: &str) -> Result<(), String> {
    if name.is_empty() {
        return Ok(());
    }
    let checked = name.split('/').try_for_each(check_folder);
    checked.map_err(|why| format!("`{}` cannot name a package: {why}", name.escape_debug()))
}

/// Each name becomes a folder of `graph-out`, and a word of command lines and queries.
fn check_folder(name: &str) -> Result<(), String> {
    let allowed = |c: char| match c {
        '-' | '_' | '.' | '+' | '@' => true,
        _ if c.is_ascii() => c.is_ascii_alphanumeric(),
        _ => !c.is_whitespace() && !c.is_control(),
    };
    if let Some(c) = name.chars().find(|&c| !allowed(c)) {
        Err(format!(
            "it holds {c:?}, and names are made of letters, digits and `-_.+@`"
        ))
    } else if name.is_empty() {
        Err("a name is missing".into())
    } else if name.starts_with(['.', '-']) {
        Err(format!("a name may not begin with `{}`", &name[..1]))
    } else if name.len() > LONGEST {
        Err(format!("it is over {LONGEST} bytes long"))
    } else {
        Ok(())
    }
}
