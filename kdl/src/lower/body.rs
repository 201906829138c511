//! What a target runs.

use super::{features, files};
use crate::reader::NodeReader;
use crate::value::Value;
use crate::{Body, Cargo, Checksum, Diagnostic, Fetch, Kind, Spanned, Step, console, path};
use std::borrow::Cow;

const STEPS: [&str; 3] = ["run", "sh", "cargo"];

pub(super) fn body(node: &mut NodeReader<'_>, kind: Kind) -> Body {
    let lines = node.children(&STEPS);
    let first = lines.first().map(|line| (line.name(), line.span()));
    let mut steps = Vec::with_capacity(lines.len());
    steps.extend(lines.into_iter().filter_map(step));
    match (console::lower(node, kind), first) {
        (Some(session), None) => Body::Console(Box::new(session)),
        (Some(_), Some((name, span))) => {
            let error = Diagnostic::new(format!("`{name}` cannot stand beside a console"), span);
            node.error(error.help("make it a `host` step of the script, or a target of its own"));
            Body::Nothing
        }
        (None, Some(_)) => Body::Steps(steps),
        (None, None) => Body::Nothing,
    }
}

fn step(mut line: NodeReader<'_>) -> Option<Step> {
    match line.name() {
        "run" => run(&mut line),
        "cargo" => cargo(&mut line).map(Step::Cargo),
        _ => {
            let script = line.arg("a script")?;
            if let Some(extra) = line.rest().first() {
                return extra.refuse(
                    "`sh` takes one script",
                    "put the whole command in one string, or use `run`",
                );
            }
            script.text().map(Step::Sh)
        }
    }
}

fn run(line: &mut NodeReader<'_>) -> Option<Step> {
    let given = line.args("a program");
    let mut argv = Vec::with_capacity(given.len());
    argv.extend(given.iter().filter_map(Value::text));
    let stdout = line.prop("stdout").and_then(files::output);
    let stdin = line.prop("stdin").and_then(|value| value.word());
    let stdin = stdin.and_then(|text| {
        if text.placeholders().is_empty() {
            line.ok(path::per_file(text))
        } else {
            Some(text)
        }
    });
    let first = given.first().filter(|_| argv.len() == given.len())?;
    let program = argv[0].as_literal().map(Cow::from).or_else(|| {
        let mut words = argv.iter().flat_map(|text| text.clone().split());
        Some(words.next()?.to_string().into())
    });
    match program.unwrap_or_default() {
        program if program.is_empty() => {
            first.refuse("the program's name is empty", "name a program")
        }
        program if program.contains(' ') && (program.contains(" -") || !program.contains('/')) => {
            first.refuse(
                format!("`{program}` is not one program's name"),
                "`run` starts no shell: give each argument its own quotes, or use `sh`",
            )
        }
        _ => Some(Step::Run {
            argv,
            stdout,
            stdin,
        }),
    }
}

fn cargo(line: &mut NodeReader<'_>) -> Option<Cargo> {
    let subcommand = line
        .arg("a subcommand, such as \"build\"")
        .and_then(|value| {
            let name = value.string()?;
            if name.is_empty() || name.contains(' ') || name.starts_with(['-', '+']) {
                let help =
                    "begin with one such as \"build\", and give each argument its own quotes";
                return value.refuse(format!("`{name}` is not a subcommand of Cargo"), help);
            }
            Some(name)
        });
    let args = line.rest().iter().filter_map(Value::text).collect();
    let mut prop = |name| line.prop(name).and_then(|value| value.spanned());
    let (package, manifest, target, profile) = (
        prop("package"),
        prop("manifest"),
        prop("target"),
        prop("profile"),
    );
    let features = features(prop("features").as_slice());
    // An empty value leaves the choice to Cargo, so that a variable can.
    let given = |value: Option<Spanned<String>>| value.filter(|value| !value.value.is_empty());
    Some(Cargo {
        span: line.span().clone(),
        subcommand: subcommand?,
        args,
        package: given(package),
        manifest: given(manifest).map(|Spanned { value, span }| Spanned {
            value: path::normal(&value),
            span,
        }),
        target: given(target).map(|target| target.value),
        profile: given(profile).map(|profile| profile.value),
        features,
        workspace_features: false,
    })
}

pub(super) fn fetch(node: &mut NodeReader<'_>) -> Option<Fetch> {
    let url = node.required_prop("url").and_then(|url| url.spanned());
    let checksum = match (node.prop("sha256"), node.prop("blake3")) {
        (Some(_), Some(second)) => {
            second.refuse("a `fetch` has one hash", "keep `sha256=` or `blake3=`")
        }
        (Some(hash), None) => hexadecimal(hash).map(Checksum::Sha256),
        (None, Some(hash)) => hexadecimal(hash).map(Checksum::Blake3),
        (None, None) => None,
    };
    let unpack = node.is_on("unpack");
    Some(Fetch {
        url: url?,
        checksum,
        unpack,
    })
}

/// An empty hash is one that is not known yet.
fn hexadecimal(value: Value<'_>) -> Option<String> {
    let hash = value.string().filter(|hash| !hash.is_empty())?;
    if hash.len() != 64 || !hash.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return value.refuse(
            "a hash is 64 hexadecimal digits",
            "leave it empty, and the download will print the real one",
        );
    }
    Some(hash.to_ascii_lowercase())
}
