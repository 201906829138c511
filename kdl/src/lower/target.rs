//! One target and its settings.

use super::{body, conflicts, crates, distinct, files, patterns, values, words};
use crate::git::{self, Git};
use crate::reader::NodeReader;
use crate::{Body, Diagnostic, Kind, Label, Recipe, Span, Spanned, Target, name, resources};
use rustc_hash::FxHashMap;

/// Gives a target git's values, unless one of its boards goes by that name.
pub(crate) fn with_git<'a>(mut node: NodeReader<'a>, values: &'a Git<'a>) -> NodeReader<'a> {
    if !conflicts::aliases(&node).contains(git::ALIAS) {
        node.set_git(values);
    }
    node
}

/// `tools` are those that `graph.kdl` gives every target.
pub(crate) fn target(
    mut node: NodeReader<'_>,
    kind: Kind,
    tools: &[Spanned<String>],
) -> Option<Target> {
    let name = node.arg("a name").and_then(|name| name.spanned());
    let name = name.filter(|name| {
        let checked = name::check_target(&name.value);
        node.ok(checked.map_err(|why| Diagnostic::new(why, &name.span)))
            .is_some()
    });
    let expanded = node.children(&["matrix", "let"]);
    expanded.into_iter().for_each(NodeReader::skip);
    let about = node
        .child("about")
        .and_then(|mut about| about.arg("a description")?.string());
    let tags = values(words(&mut node, "tags", "a tag"));
    let recipe = match kind {
        Kind::Group => Recipe {
            deps: patterns(&mut node, "deps"),
            ..Recipe::default()
        },
        Kind::Fetch => Recipe {
            body: body::fetch(&mut node).map_or(Body::Nothing, Body::Fetch),
            ..Recipe::default()
        },
        Kind::Build | Kind::Test | Kind::Task => recipe(&mut node, kind, tools),
    };
    let package = node.context().package.into();
    node.finish();
    name.map(|name| Target {
        label: Label {
            package,
            name: name.value,
        },
        span: name.span,
        kind,
        about,
        tags,
        recipe,
    })
}

fn recipe(node: &mut NodeReader<'_>, kind: Kind, tools: &[Spanned<String>]) -> Recipe {
    let report = node.context().report;
    let before = report.failures();
    let bytes = tools.iter().map(|it| size_of_val(it) + it.value.len());
    report.charge(bytes.sum(), node.span());
    let mut recipe = Recipe {
        body: body::body(node, kind),
        each: node.child("each").and_then(files::each),
        cwd: node.child("cwd").and_then(files::cwd),
        depfile: node
            .child("depfile")
            .and_then(|mut line| files::output(line.arg("a file's name")?)),
        ..common_settings(node)
    };
    recipe.tools = distinct([&recipe.tools, tools].concat());
    if let Body::Console(session) = &mut recipe.body {
        session.secret_env.clone_from(&recipe.secret_env);
        session.has_resources = !recipe.needs.is_empty();
    }
    conflicts::check_placeholders(node, &recipe);
    // A setting that could not be read would look absent.
    if report.failures() == before && !node.has_unknown_children() {
        conflicts::check_kind(node, kind, &recipe);
        conflicts::check_settings(node, &recipe);
    }
    recipe
}

/// The settings that a `crate` block shares with a target.
pub(super) fn common_settings(node: &mut NodeReader<'_>) -> Recipe {
    let (inputs, excludes) = files::inputs(node);
    let (outputs, optional_outputs) = files::outputs(node);
    let mut switch = |name| node.child(name).and_then(|mut line| line.switch());
    let [writable, network, sandbox, cache] =
        ["writable-inputs", "network", "sandbox", "cache"].map(&mut switch);
    let is_placed = inputs.iter().any(|input| input.at.is_some());
    if let (Some(false), true, Some(span)) = (writable, is_placed, node.place_of("writable-inputs"))
    {
        let error = Diagnostic::new("`at=` needs a private copy of the inputs", span);
        node.error(error.help("remove this, or the `at=`"));
    }
    let mut recipe = Recipe {
        writable_inputs: writable == Some(true) || is_placed,
        inputs,
        excludes,
        deps: patterns(node, "deps"),
        crates: crates(node),
        tools: words(node, "tools", "a program's name"),
        outputs,
        optional_outputs,
        jobs: node.child("jobs").and_then(jobs),
        network: network == Some(true),
        unconfined: sandbox == Some(false),
        timeout: node.child("timeout").and_then(|mut line| line.duration()),
        cache,
        retries: node
            .child("retries")
            .and_then(|mut line| line.arg("a number")?.integer())
            .unwrap_or(0),
        needs: resources::lower_needs(node),
        ..Recipe::default()
    };
    environment(node, &mut recipe);
    recipe
}

fn jobs(mut line: NodeReader<'_>) -> Option<u32> {
    let value = line.arg("a number of job slots")?;
    match value.integer()? {
        0 => value.refuse("an action takes at least one job slot", "give 1 or more"),
        count => Some(count),
    }
}

fn environment(node: &mut NodeReader<'_>, recipe: &mut Recipe) {
    let mut names = Vec::new();
    for mut line in node.children(&["env"]) {
        let (stray, props) = (line.rest(), line.props());
        if !stray.is_empty() || props.is_empty() {
            let span = stray.first().map_or(line.span(), |value| value.span());
            let help = "write `env NAME=\"value\"`, or `pass-env \"NAME\"` for the caller's value";
            line.error(Diagnostic::new("`env` needs names with values", span).help(help));
        }
        for (name, value) in props {
            recipe
                .env
                .extend(value.text().map(|text| (name.value.clone(), text)));
            names.push(name);
        }
    }
    for (setting, list) in [
        ("pass-env", &mut recipe.pass_env),
        ("secret-env", &mut recipe.secret_env),
    ] {
        let given = words(node, setting, "a variable's name");
        names.extend_from_slice(&given);
        *list = values(given);
    }
    names.sort_by_key(|name| name.span.start);
    let mut seen: FxHashMap<&str, &Span> = FxHashMap::default();
    for given @ Spanned { value: name, span } in &names {
        if node.ok(name::check_env(given)).is_some()
            && let Some(first) = seen.insert(name, span)
        {
            let error = Diagnostic::new(
                format!("the environment variable `{name}` is given twice"),
                span,
            );
            node.error(error.related(first, "first here").help("keep one of them"));
        }
    }
}
