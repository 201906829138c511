//! The generated work, in each tool's language. Each function gives paths and their texts.

use super::generated::{Generated, GeneratedPackage, GeneratedStep, GeneratedTarget, Verb};
use super::work::Shape;
use std::fmt::Write;

/// A word for the command that has no effect on its result.
fn edition(target: &GeneratedTarget) -> String {
    let is_copy = !matches!(
        target.step,
        GeneratedStep::SumPrevious | GeneratedStep::SumSources(_)
    );
    match target.edition {
        Some(number) if is_copy => format!(" --suffix={number}"),
        Some(number) => " --untagged".repeat(number % 2),
        None => String::new(),
    }
}

fn command(
    work: &Generated,
    target: &GeneratedTarget,
    verb: &Verb,
    inputs: &str,
    output: &str,
) -> String {
    let edition = edition(target);
    match verb {
        Verb::Copy if work.needs_shell => format!("test -s {inputs} && cp {inputs} {output}"),
        Verb::Copy => format!("cp{edition} {inputs} {output}"),
        Verb::Sum => format!("cksum{edition} {inputs} > {output}"),
        Verb::SumFolder(folder) => format!("cksum{edition} {folder}/* > {output}"),
    }
}

pub(super) fn graph(work: &Generated) -> Vec<(String, String)> {
    let packages = work.packages.iter().map(|package| {
        (
            format!("targets/{}.kdl", package.name),
            graph_package(work, package),
        )
    });
    let members: String = work
        .packages
        .iter()
        .map(|package| format!(" \"//{}:sum\"", package.name))
        .collect();
    // A group names the last target of each package, as ninja's default does.
    let root = if work.shape == Shape::Packages {
        format!("default \"//:all\"\ngroup \"all\" {{ deps{members}; }}\n")
    } else {
        String::new()
    };
    packages.chain([("graph.kdl".to_owned(), root)]).collect()
}

fn graph_package(work: &Generated, package: &GeneratedPackage) -> String {
    let mut text = String::new();
    for (position, target) in package.targets.iter().enumerate() {
        let previous = &package.targets[position.saturating_sub(1)].name;
        let folder = format!("src/{}", package.name);
        let (settings, verb, input, output) = match target.step {
            GeneratedStep::CopyEach(_) => (
                format!("each \"{folder}/*.txt\"; outputs \"{{{{stem}}}}.txt\"; "),
                Verb::Copy,
                "{{file}}".to_owned(),
                "{{stem}}.txt",
            ),
            GeneratedStep::CopyOne(number) => (
                format!("inputs {:?}; ", package.source(number)),
                Verb::Copy,
                "{{inputs}}".to_owned(),
                "copy",
            ),
            GeneratedStep::CopyPrevious => (
                String::new(),
                Verb::Copy,
                format!("{{{{:{previous}/copy}}}}"),
                "copy",
            ),
            GeneratedStep::SumPrevious => (
                String::new(),
                Verb::Sum,
                format!("{{{{:{previous}/*.txt}}}}"),
                "sum",
            ),
            GeneratedStep::SumSources(_) => (
                format!("inputs \"{folder}/*\"; "),
                Verb::SumFolder(folder),
                String::new(),
                "sum",
            ),
        };
        let line = command(
            work,
            target,
            &verb,
            &input,
            &format!("{{{{out}}}}/{output}"),
        );
        let body = if work.in_shell || matches!(verb, Verb::SumFolder(_)) {
            format!("sh {line:?}")
        } else {
            let (words, redirect) = line
                .split_once(" > ")
                .map_or((&*line, String::new()), |(words, _)| {
                    (words, format!(" stdout={output:?}"))
                });
            format!("run \"{}\"{redirect}", words.replace(' ', "\" \""))
        };
        _ = writeln!(text, "build {:?} {{ {settings}{body}; }}", target.name);
    }
    text
}

/// The final outputs that are asked for.
pub(super) fn goals(work: &Generated) -> Vec<String> {
    let packages = &work.packages[..if work.goal.is_some() {
        1
    } else {
        work.packages.len()
    }];
    packages
        .iter()
        .flat_map(GeneratedPackage::actions)
        .filter(|(_, action)| action.is_final)
        .map(|(_, action)| action.output)
        .collect()
}

/// One file with shared rules, as a generator would write it.
pub(super) fn ninja(work: &Generated) -> Vec<(String, String)> {
    let (mut rules, mut builds): (Vec<String>, _) = (Vec::new(), String::new());
    for (target, action) in work.packages.iter().flat_map(GeneratedPackage::actions) {
        let rule = command(work, target, &action.command, "$in", "$out");
        let number = rules
            .iter()
            .position(|known| *known == rule)
            .unwrap_or_else(|| {
                rules.push(rule);
                rules.len() - 1
            });
        _ = writeln!(
            builds,
            "build {}: r{number} {}",
            action.output,
            action.inputs.join(" ")
        );
    }
    let rules: String = rules
        .iter()
        .enumerate()
        .map(|(number, rule)| format!("rule r{number}\n  command = {rule}\n"))
        .collect();
    let default = work
        .goal
        .as_ref()
        .map(|_| format!("default {}\n", goals(work).join(" ")))
        .unwrap_or_default();
    vec![("build.ninja".to_owned(), rules + &builds + &default)]
}

pub(super) fn make(work: &Generated) -> Vec<(String, String)> {
    let mut text = format!(
        "MAKEFLAGS += -r\nall: {}\n%/:\n\t@mkdir -p $@\n.PRECIOUS: %/\n",
        goals(work).join(" ")
    );
    for (target, action) in work.packages.iter().flat_map(GeneratedPackage::actions) {
        let folder = action.output.trim_end_matches(|character| character != '/');
        _ = writeln!(
            text,
            "{}: {} | {folder}\n\t@{}",
            action.output,
            action.inputs.join(" "),
            command(work, target, &action.command, "$^", "$@")
        );
    }
    vec![("Makefile".to_owned(), text)]
}

/// A Bazel package lies in its source folder, and has no network to fetch rules from.
pub(super) fn bazel(work: &Generated) -> Vec<(String, String)> {
    let package = |package: &GeneratedPackage| {
        let local = |path: &String| {
            path.replacen(&format!("src/{}/", package.name), "", 1)
                .replacen(&format!("out/{}/", package.name), "", 1)
        };
        let mut text = String::new();
        for (number, (target, action)) in package.actions().iter().enumerate() {
            let (inputs, output): (Vec<String>, _) = (
                action.inputs.iter().map(local).collect(),
                local(&action.output),
            );
            _ = writeln!(
                text,
                "genrule(name = \"g{number}\", srcs = {inputs:?}, outs = [{output:?}], cmd = {:?})",
                command(work, target, &action.command, "$(SRCS)", "$@")
            );
        }
        (format!("src/{}/BUILD", package.name), text)
    };
    let stub = |name: &str| format!("local_repository(name = {name:?}, path = \"stub\")\n");
    let empty = [
        ("WORKSPACE", ["rules_cc", "rules_java"].map(stub).concat()),
        ("stub/WORKSPACE", String::new()),
        ("stub/java/BUILD", String::new()),
        (
            "stub/java/repositories.bzl",
            "def rules_java_dependencies(): pass\ndef rules_java_toolchains(): pass\n".to_owned(),
        ),
        (
            ".bazelrc",
            "common --noenable_bzlmod --repo_env=BAZEL_DO_NOT_DETECT_CPP_TOOLCHAIN=1\n".to_owned(),
        ),
    ];
    work.packages
        .iter()
        .map(package)
        .chain(empty.map(|(path, text)| (path.to_owned(), text)))
        .collect()
}
