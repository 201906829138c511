//! The nodes that only `graph.kdl` has.

use super::target::{common_settings, with_git};
use super::{conflicts, crates, features, patterns, values, words};
use crate::git::Git;
use crate::reader::NodeReader;
use crate::{
    AffectedRules, CrateSettings, Diagnostic, Loader, RemoteSettings, Rule, Settings, Spanned,
    path, resources,
};

pub(crate) const SETTINGS: [&str; 9] = [
    "default", "tools", "system", "crates", "crate", "affected", "remote", "resource", "pool",
];

pub(crate) fn settings(mut file: NodeReader<'_>, loader: &dyn Loader) -> Settings {
    let settings = Settings {
        default: patterns(&mut file, "default"),
        tools: words(&mut file, "tools", "a program's name"),
        system: file
            .child("system")
            .and_then(|mut line| line.arg("a name")?.string()),
        no_crate_targets: file.child("crates").and_then(|mut line| line.switch()) == Some(false),
        crates: file
            .children(&["crate"])
            .into_iter()
            .filter_map(|node| {
                let mut git = Git::new(loader);
                let mut block = crate_settings(with_git(node, &git))?;
                block.recipe.missing_value = git.take_error();
                Some(block)
            })
            .collect(),
        affected: file.child("affected").map(affected).unwrap_or_default(),
        remote: file.child("remote").and_then(remote),
        lab: resources::lower_lab(&mut file),
        local: Vec::new(),
    };
    // The rest are variables, templates and targets.
    file.skip();
    settings
}

fn crate_settings(mut node: NodeReader<'_>) -> Option<CrateSettings> {
    let glob = node
        .arg("a crate's name, or a glob")
        .and_then(|glob| glob.spanned());
    let recipe = common_settings(&mut node);
    for line in node.children(&["each", "depfile", "cwd", "matrix"]) {
        let message = format!("`{}` has no meaning for a crate's targets", line.name());
        let help = "declare a target with a `cargo` body";
        line.error(Diagnostic::new(message, line.span()).help(help));
        line.skip();
    }
    conflicts::check_placeholders(&node, &recipe);
    conflicts::check_settings(&node, &recipe);
    let written = |name: &&str| node.place_of(name).is_some();
    let switches = ["writable-inputs", "network", "sandbox", "retries"];
    let written = switches
        .into_iter()
        .filter(written)
        .map(Into::into)
        .collect();
    let about = node
        .child("about")
        .and_then(|mut line| line.arg("a description")?.string());
    let tags = values(words(&mut node, "tags", "a tag"));
    let target = node
        .child("target")
        .and_then(|mut line| line.arg("a target triple")?.string());
    let features = features(&words(&mut node, "features", "a feature"));
    let workspace_features = node
        .child("workspace-features")
        .and_then(|mut line| line.switch());
    node.finish();
    Some(CrateSettings {
        glob: glob?,
        recipe,
        written,
        about,
        tags,
        target,
        features,
        workspace_features,
    })
}

fn affected(mut node: NodeReader<'_>) -> AffectedRules {
    let rules = AffectedRules {
        ignore: globs(&mut node, "ignore"),
        all_on: globs(&mut node, "all-on"),
        rules: node
            .children(&["rule"])
            .into_iter()
            .filter_map(rule)
            .collect(),
    };
    node.finish();
    rules
}

fn rule(mut node: NodeReader<'_>) -> Option<Rule> {
    let name = node.arg("a name").and_then(|name| name.string());
    let (paths, crates, select) = (
        globs(&mut node, "paths"),
        crates(&mut node),
        patterns(&mut node, "select"),
    );
    let lacks = |name| node.place_of(name).is_none() && !node.has_unknown_children();
    if lacks("paths") && lacks("crates") {
        node.error(
            Diagnostic::new("this rule never applies", node.span()).help("add `paths` or `crates`"),
        );
    }
    if lacks("select") {
        node.error(
            Diagnostic::new("this rule selects nothing", node.span())
                .help("add `select \"//package:name\"`"),
        );
    }
    node.finish();
    Some(Rule {
        name: name?,
        paths,
        crates,
        select,
    })
}

fn globs(node: &mut NodeReader<'_>, name: &'static str) -> Vec<Spanned<String>> {
    let mut globs = words(node, name, "a glob");
    for glob in &mut globs {
        glob.value = match glob.value.strip_prefix('!') {
            Some(excluded) => format!("!{}", path::normal(excluded)),
            None => path::normal(&glob.value),
        };
    }
    globs
}

fn remote(mut node: NodeReader<'_>) -> Option<RemoteSettings> {
    let url = node.arg("a server's URL").and_then(|url| url.string());
    let instance = node.prop("instance").and_then(|instance| instance.string());
    let properties = node
        .children(&["platform"])
        .into_iter()
        .flat_map(|mut line| line.props());
    let platform = properties
        .filter_map(|(name, value)| Some((name.value, value.string()?)))
        .collect();
    node.finish();
    Some(RemoteSettings {
        url: url?,
        instance,
        platform,
    })
}
