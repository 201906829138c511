//! Reads `resource` and `pool`.

use super::{Hook, Lab, Pool, Resource, SshHost, Weights, date};
use crate::reader::NodeReader;
use crate::value::Value;
use crate::{Diagnostic, Span, Spanned};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

/// Each slot is a file, and a thread of whoever waits for it.
const MOST_SLOTS: u32 = 512;
/// Leaves room for the endings of its files' names.
const LONGEST_NAME: usize = 128;
/// A command that hung would hold the board for ever.
const HOOK_TIMEOUT: Duration = Duration::from_secs(300);
const HOST_TIMEOUT: Duration = Duration::from_secs(20);
/// Leaves time for an answer to cross the network, and frees a board the same day.
const HOST_TIMEOUTS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(3600);

/// Takes the `resource` and `pool` children of a file.
pub(crate) fn lower_lab(file: &mut NodeReader<'_>) -> Lab {
    let mut lab = Lab::default();
    let mut declared = BTreeMap::<String, Span>::new();
    let mut mentioned = Vec::new();
    for mut node in file.children(&["resource", "pool"]) {
        let name = node.arg("a name").and_then(|value| value.spanned());
        let Some(name) = name.and_then(|name| node.ok(checked(name))) else {
            node.skip();
            continue;
        };
        if let Some(first) = declared.insert(name.value.clone(), name.span.clone()) {
            let error = Diagnostic::new(format!("`{}` is declared twice", name.value), &name.span);
            let error = error.related(&first, "first here");
            node.error(error.help("give each resource and pool a name of its own"));
        }
        if node.name() == "pool" {
            let (name, weights) = (name.value, weights(&mut node));
            lab.pools.push(Pool { name, weights });
        } else {
            (lab.resources).push(resource(name.value, &mut node, &mut mentioned));
        }
    }
    for pool in mentioned {
        if lab.resource(&pool.value).is_some() {
            let message = format!("`{}` is a resource, so it cannot be a pool", pool.value);
            let error = Diagnostic::new(message, &pool.span);
            let error = error.related(&declared[&pool.value], "declared here");
            file.error(error.help("rename one of them"));
        }
    }
    lab
}

fn resource(
    name: String,
    node: &mut NodeReader<'_>,
    mentioned: &mut Vec<Spanned<String>>,
) -> Resource {
    let slots = node.prop("slots");
    let pools = words(node, "pools", "a pool's name").into_iter();
    let pools: Vec<_> = pools.filter_map(|pool| node.ok(checked(pool))).collect();
    mentioned.extend(pools.clone());
    let values = |words: Vec<Spanned<String>>| words.into_iter().map(|it| it.value).collect();
    Resource {
        name,
        slots: (slots.and_then(|slots| within(&slots, 1..=MOST_SLOTS))).unwrap_or(1),
        host: node.child("host").and_then(host),
        pools: values(pools),
        attrs: attrs(node),
        paths: values(words(node, "paths", "a path")),
        allow: values(words(node, "allow", "a user or a group")),
        reset: node.child("reset").map(hook),
        release: node.child("release").map(hook),
    }
}

/// The arguments of every child of this name.
fn words(node: &mut NodeReader<'_>, name: &'static str, what: &str) -> Vec<Spanned<String>> {
    let children = node.children(&[name]).into_iter();
    children.flat_map(|mut child| child.strings(what)).collect()
}

fn attrs(node: &mut NodeReader<'_>) -> BTreeMap<String, String> {
    let mut attrs = BTreeMap::new();
    for (key, value) in node
        .children(&["attrs"])
        .iter_mut()
        .flat_map(NodeReader::props)
    {
        let Some(text) = value.string() else { continue };
        let error = |message: String| Diagnostic::new(message, &key.span);
        if key.value == "name" {
            node.error(error("`name` is the resource's own name".into()).help("use another key"));
        } else if key.value == "added" && date(&text).is_none() {
            value.refuse::<()>(
                format!("`{text}` is not a date"),
                "write it as \"2026-03-01\"",
            );
        } else if attrs.insert(key.value.clone(), text).is_some() {
            node.error(error(format!("`{}` is given twice", key.value)).help("keep one of them"));
        }
    }
    attrs
}

fn host(mut node: NodeReader<'_>) -> Option<SshHost> {
    let (program, timeout) = (node.prop("graph"), node.prop("timeout"));
    let program = program.and_then(|value| match value.string()? {
        path if path.is_empty() || path.contains(char::is_control) => value.refuse(
            "this cannot name a program",
            "give the path of `graph` there",
        ),
        path => Some(path),
    });
    let timeout = timeout.and_then(|value| match value.duration()? {
        timeout if HOST_TIMEOUTS.contains(&timeout) => Some(timeout),
        _ => value.refuse("this timeout is out of range", "give one from 1s to 1h"),
    });
    let value = node.arg("a destination for ssh")?;
    let destination = value.string()?;
    // ssh puts the destination into the shell command of a `ProxyCommand`.
    let allowed = |c: char| c.is_alphanumeric() || "-_.@:/[]%+".contains(c);
    if destination.is_empty() || destination.starts_with('-') || !destination.chars().all(allowed) {
        return value.refuse(
            "this is not a destination for ssh",
            "write it as \"lab1\", \"ci@lab1\" or \"ssh://ci@lab1:2222\", and put options in ssh's configuration",
        );
    }
    Some(SshHost {
        destination,
        program: program.unwrap_or_else(|| "graph".into()),
        timeout: timeout.unwrap_or(HOST_TIMEOUT),
    })
}

fn hook(mut node: NodeReader<'_>) -> Hook {
    let argv = node.strings("a program").into_iter();
    let timeout = node.prop("timeout").and_then(|value| value.duration());
    Hook {
        argv: argv.map(|word| word.value).collect(),
        timeout: timeout.unwrap_or(HOOK_TIMEOUT),
    }
}

/// The `weights` child. A part that it leaves out counts for nothing.
pub(super) fn weights(parent: &mut NodeReader<'_>) -> Option<Weights> {
    let mut node = parent.child("weights")?;
    let [success, fatigue, age] = ["success", "fatigue", "age"].map(|part| {
        let Some(value) = node.prop(part) else {
            return Some(0);
        };
        match value.float()? {
            weight @ 0.0..=1e6 => Some((weight * 1000.0).round() as u32),
            _ => value.refuse("this weight is out of range", "give one from 0 to 1000000"),
        }
    });
    Some(Weights {
        success: success?,
        fatigue: fatigue?,
        age: age?,
    })
}

pub(super) fn within(value: &Value<'_>, range: RangeInclusive<u32>) -> Option<u32> {
    let number = value.integer()?;
    range.contains(&number).then_some(number).or_else(|| {
        let help = format!("give a number from {} to {}", range.start(), range.end());
        value.refuse(format!("{number} is out of range"), help)
    })
}

/// A resource's name becomes that of a lock file.
pub(super) fn checked(name: Spanned<String>) -> Result<Spanned<String>, Diagnostic> {
    let text = &name.value;
    let allowed = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
    let fits = text.len() <= LONGEST_NAME;
    if fits && text.starts_with(char::is_alphanumeric) && text.chars().all(allowed) {
        return Ok(name);
    }
    let message = format!("`{}` cannot name a resource or a pool", text.escape_debug());
    Err(Diagnostic::new(message, &name.span).help(format!(
        "begin with a letter or a digit, and use at most {LONGEST_NAME} bytes of those and `-_.`"
    )))
}
