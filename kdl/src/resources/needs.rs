//! Reads `needs`.

use super::lab::{checked, weights, within};
use super::{BoardFilter, Need};
use crate::Diagnostic;
use crate::reader::NodeReader;

const MOST_NEEDS: usize = 256;
const MOST_BOARDS: u32 = 10_000;

/// Takes the `needs` children of a target.
pub(crate) fn lower_needs(target: &mut NodeReader<'_>) -> Vec<Need> {
    let mut needs = Vec::<Need>::new();
    for need in target.children(&["needs"]).into_iter().flat_map(lower) {
        let error = |message: String| Diagnostic::new(message, &need.name.span);
        if needs.len() == MOST_NEEDS {
            let message = format!("a target can need at most {MOST_NEEDS} resources");
            target.error(error(message).help("split the target"));
            break;
        } else if let Some(first) = needs.iter().find(|it| it.alias() == need.alias()) {
            let error = error(format!("two resources are called `{}`", need.alias()));
            let help = "give each a `needs` of its own, with a different `as=`";
            target.error(error.related(&first.name.span, "first here").help(help));
        } else if let Some(first) = needs.iter().find(|it| it.fans_out() && need.fans_out()) {
            let error = error("only one resource of a target can have `count` or `one-per`".into());
            let help = "use a `matrix` for the other";
            target.error(error.related(&first.name.span, "first here").help(help));
        }
        needs.push(need);
    }
    needs
}

fn lower(mut node: NodeReader<'_>) -> Vec<Need> {
    let names = node.strings("the name of a resource or a pool");
    let alias = node.prop("as").and_then(|value| match value.string()? {
        alias if crate::name::is_word(&alias) => Some(alias),
        _ => value.refuse(
            "this cannot be an alias",
            "use letters, digits, `-` and `_`",
        ),
    });
    let (count, one_per) = (node.prop("count"), node.child("one-per"));
    let shared = Need {
        alias,
        wait: node.prop("wait").and_then(|value| value.duration()),
        filters: filters(&mut node),
        count: count.and_then(|count| within(&count, 1..=MOST_BOARDS)),
        one_per: one_per.and_then(|mut node| node.arg("an attribute")?.string()),
        weights: weights(&mut node),
        ..Need::new("")
    };
    let names = names.into_iter().filter_map(|name| node.ok(checked(name)));
    let need = |name| Need {
        name,
        ..shared.clone()
    };
    names.map(need).collect()
}

fn filters(parent: &mut NodeReader<'_>) -> Vec<BoardFilter> {
    let nodes = parent.children(&["where", "any", "top"]);
    nodes.into_iter().filter_map(filter).collect()
}

fn filter(mut node: NodeReader<'_>) -> Option<BoardFilter> {
    match node.name() {
        "where" => {
            let [is, min, max] = ["is", "min", "max"].map(|key| node.prop(key)?.string());
            Some(BoardFilter::Where {
                attribute: node.arg("an attribute")?.string()?,
                is,
                min,
                max,
            })
        }
        "top" => {
            let (count, by) = (node.arg("a number of boards"), node.required_prop("by"));
            Some(BoardFilter::Top {
                count: within(&count?, 1..=MOST_BOARDS)?,
                by: by?.string()?,
            })
        }
        _ => {
            let filters = filters(&mut node);
            if filters.is_empty() {
                let error = Diagnostic::new("this `any` can match no board", node.span());
                node.error(error.help("put a `where` in it for each alternative"));
            }
            Some(BoardFilter::Any(filters))
        }
    }
}
