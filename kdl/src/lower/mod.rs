//! From nodes to typed declarations.

mod body;
mod conflicts;
mod files;
mod target;
mod workspace_settings;

pub(crate) use target::{target, with_git};
pub(crate) use workspace_settings::{SETTINGS, settings};

use crate::reader::NodeReader;
use crate::{CrateUse, Diagnostic, Pattern, Spanned, braces};
use std::collections::HashSet;

/// The words of every child called `name`, each once. `what` is what such a child needs.
fn words(owner: &mut NodeReader<'_>, name: &'static str, what: &str) -> Vec<Spanned<String>> {
    let mut words = Vec::new();
    for mut line in owner.children(&[name]) {
        for word in line.strings(what) {
            if word.value.is_empty() {
                line.error(Diagnostic::new(
                    format!("`{name}` needs {what}, but this is empty"),
                    &word.span,
                ));
            } else {
                words.push(word);
            }
        }
    }
    distinct(words)
}

fn distinct(mut words: Vec<Spanned<String>>) -> Vec<Spanned<String>> {
    if words.len() > 1 {
        let mut seen = HashSet::new();
        words.retain(|word| seen.insert(word.value.clone()));
    }
    words
}

/// Without spare room, which would double the memory of a file with many targets.
fn compact<T>(mut items: Vec<T>) -> Vec<T> {
    items.shrink_to_fit();
    items
}

fn values(words: Vec<Spanned<String>>) -> Vec<String> {
    words.into_iter().map(|word| word.value).collect()
}

fn patterns(owner: &mut NodeReader<'_>, name: &'static str) -> Vec<Spanned<Pattern>> {
    let mut patterns = Vec::new();
    for mut line in owner.children(&[name]) {
        for value in line.args("a label, such as \":app\"") {
            for word in value.words() {
                let pattern = match (word.plain(), word.placeholders().as_slice()) {
                    (Some(text), _) => Pattern::parse(&text, Some(line.context().package)),
                    (_, [crate::Placeholder::Output { label, .. }]) => {
                        Err(format!("a label takes no braces here: write \"{label}\""))
                    }
                    _ => Err(format!("`{word}` is not a label")),
                };
                let pattern = line.ok(pattern.map_err(|why| {
                    let is_of_a_list = braces::one_word_each(&word).err();
                    is_of_a_list.unwrap_or_else(|| Diagnostic::new(why, &word.span))
                }));
                patterns.extend(pattern.map(|pattern| value.here(pattern)));
            }
        }
    }
    patterns
}

fn crates(owner: &mut NodeReader<'_>) -> Vec<CrateUse> {
    let lines = owner
        .children(&["crates"])
        .into_iter()
        .flat_map(|mut line| {
            let direct_only = line.is_on("direct-only");
            let names = line.strings("a crate's name").into_iter();
            names.map(move |name| CrateUse { name, direct_only })
        });
    lines.collect()
}

/// Cargo separates features with commas or spaces.
fn features(words: &[Spanned<String>]) -> Vec<String> {
    let each = words.iter().flat_map(|word| word.value.split([',', ' ']));
    each.filter(|feature| !feature.is_empty())
        .map(String::from)
        .collect()
}
