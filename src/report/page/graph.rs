//! The targets in columns, each to the right of what it depends on.

use super::{fitted, link, name};
use crate::report::account::Account;
use graph_build::Status;
use maud::{Markup, html};
use rustc_hash::FxHashMap;
use std::collections::{BTreeSet, VecDeque};

/// A larger picture cannot be read.
const MOST_NODES: usize = 80;
/// In pixels.
const NODE: (usize, usize) = (200, 22);
const PITCH: (usize, usize) = (260, 30);
const CHARACTERS: usize = 28;

pub(super) fn graph(account: &Account<'_>, critical: &[usize]) -> Option<Markup> {
    let spans = critical.iter().map(|&at| &account.recording.spans[at]);
    let critical: BTreeSet<usize> = spans.filter_map(|span| account.target_of(span)).collect();
    let shown = choose(account, &critical);
    let places = lay_out(account, &shown);
    let width = places.values().map(|place| place.0).max()? + NODE.0 + 2;
    let height = places.values().map(|place| place.1).max()? + NODE.1 + 2;
    let curve = |from: (usize, usize), to: (usize, usize)| {
        let (x, y, to_y) = (from.0 + NODE.0, from.1 + NODE.1 / 2, to.1 + NODE.1 / 2);
        let bend = to.0 - (PITCH.0 - NODE.0) / 2;
        format!("M{x} {y}C{bend} {y} {bend} {to_y} {} {to_y}", to.0)
    };
    Some(html! {
        p.note {
            "Each target is to the right of what it depends on, in the colour of its status."
            @if shown.len() < account.targets.len() {
                " These " (shown.len()) " of " (account.targets.len())
                " are the failures, the critical path and their nearest dependencies."
            }
        }
        div.scroll { svg.graph width=(width) height=(height) {
            @for own in &shown {
                @for dep in account.targets[*own].deps.iter().filter(|dep| shown.contains(dep)) {
                    path.critical[critical.contains(own) && critical.contains(dep)] d=(curve(places[dep], places[own])) {}
                }
            }
            @for own in &shown {
                @let (target, (x, y)) = (account.targets[*own].outcome, places[own]);
                a href=(link(*own)) {
                    title { (target.label) ": " (name(target.status)) }
                    rect.(name(target.status)).critical[critical.contains(own)] x=(x) y=(y) width=(NODE.0) height=(NODE.1) rx="4" {}
                    text x=(x + 6) y=(y + 15) { (fitted(&target.label, CHARACTERS)) }
                }
            }
        } }
    })
}

/// All targets if they fit, and else those that matter most.
fn choose(account: &Account<'_>, critical: &BTreeSet<usize>) -> BTreeSet<usize> {
    let all = 0..account.targets.len();
    let has_failed = |&own: &usize| account.targets[own].outcome.status == Status::Failed;
    let mut queue: VecDeque<usize> = match all.len() {
        ..=MOST_NODES => all.collect(),
        _ => (all.clone().filter(has_failed))
            .chain(critical.iter().rev().copied())
            .chain(all.last())
            .collect(),
    };
    let mut shown = BTreeSet::new();
    while let Some(own) = queue.pop_front().filter(|_| shown.len() < MOST_NODES) {
        if shown.insert(own) {
            let deps = &account.targets[own].deps;
            let is_large = account.targets.len() > MOST_NODES;
            queue.extend(deps.iter().take(if is_large { 8 } else { 0 }));
        }
    }
    shown
}

/// The top left corner of each. Within a column, a target lies as near its dependencies as it can.
fn lay_out(account: &Account<'_>, shown: &BTreeSet<usize>) -> FxHashMap<usize, (usize, usize)> {
    let deps = |own: usize| {
        account.targets[own]
            .deps
            .iter()
            .filter(|dep| shown.contains(dep))
    };
    let mut depths: FxHashMap<usize, usize> = FxHashMap::default();
    for &own in shown {
        depths.insert(own, deps(own).map(|dep| depths[dep] + 1).max().unwrap_or(0));
    }
    let mut places: FxHashMap<usize, (usize, usize)> = FxHashMap::default();
    for depth in 0..=depths.values().copied().max().unwrap_or(0) {
        let level =
            |own| deps(own).map(|dep| places[dep].1).sum::<usize>() / deps(own).count().max(1);
        let column = shown.iter().filter(|own| depths[own] == depth);
        let mut column: Vec<(usize, usize)> = column.map(|&own| (level(own), own)).collect();
        column.sort_unstable();
        let mut free = 1;
        for (level, own) in column {
            places.insert(own, (1 + depth * PITCH.0, level.max(free)));
            free = level.max(free) + PITCH.1;
        }
    }
    places
}
