//! GitHub Actions' workflow commands: folds and annotations, and nothing from anybody else.

use graph_kdl::Diagnostic;
use std::env;
use std::hash::{BuildHasher, RandomState};

pub(crate) fn is_active() -> bool {
    env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// Text in which the runner finds no command. It takes `::` at the start of a line, after any
/// blanks, and `##[` anywhere.
pub(crate) fn inert(text: &str) -> String {
    let mut inert = String::with_capacity(text.len());
    for line in text.split_inclusive(['\n', '\r']) {
        let visible = console::strip_ansi_codes(line);
        if visible.chars().find(char::is_ascii_graphic) == Some(':') {
            inert += "| ";
        }
        inert += &line.replace("##[", "## [");
    }
    inert
}

/// Both end with a line break.
pub(crate) fn fold(title: &str, text: &str) -> String {
    format!(
        "::group::{}\n{}::endgroup::\n",
        data(title.trim()),
        inert(text)
    )
}

pub(crate) fn error(title: &str, message: &str) -> String {
    format!("::error title={}::{}\n", property(title), data(message))
}

/// An annotation on the mistake's line.
pub(crate) fn mistake(mistake: &Diagnostic, line: Option<usize>) -> String {
    let place = mistake
        .span
        .file
        .as_ref()
        .zip(line)
        .and_then(|(file, line)| {
            // Annotations are placed from the top of the repository, which may lie above the root.
            let path = std::path::absolute(&**file).ok()?;
            let top = env::var_os("GITHUB_WORKSPACE").and_then(|top| path.strip_prefix(top).ok());
            let file = top.and_then(|path| path.to_str()).unwrap_or(file);
            Some(format!(" file={},line={line}", property(file)))
        });
    let (place, message) = (place.unwrap_or_default(), data(&mistake.message));
    format!("::error{place}::{message}\n")
}

/// The lines that go before and after output that does not pass through `graph`.
pub(crate) fn pause() -> (String, String) {
    let token = format!("{:016x}", RandomState::new().hash_one(()));
    (
        format!("::stop-commands::{token}\n"),
        format!("\n::{token}::\n"),
    )
}

fn data(text: &str) -> String {
    text.replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
        .replace("##[", "## [")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
