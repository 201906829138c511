//! An entry for each target: what it depends on, why its actions ran, and what they printed.

use super::{link, name, statuses};
use crate::render::text::{count, time};
use crate::report::account::{Account, ReportedAction, ReportedTarget, excerpt_of};
use graph_build::{Status, Verdict};
use graph_plan::layout::split_label;
use maud::{Markup, html};
use std::collections::BTreeMap;

/// The bytes of logs that each of the two lists may hold, so that a browser still opens the page.
const LOG_BUDGET: usize = 8 << 20;
const MOST_LINKS: usize = 100;
/// Up to this many targets, the packages start unfolded.
const FEW_TARGETS: usize = 100;

pub(super) fn failures(account: &Account<'_>) -> Option<Markup> {
    let mut budget = LOG_BUDGET;
    let targets = || account.targets.iter().enumerate();
    targets().find(|(_, target)| target.outcome.status == Status::Failed)?;
    Some(html! {
        @for (own, target) in targets() {
            @for action in target.actions.iter().filter(|it| it.verdict == Verdict::Failed) {
                p {
                    a href=(link(own)) { b { (target.outcome.label) " " (action.file.as_deref().unwrap_or("")) } }
                    " " span.failed { (action.message()) }
                }
                (log(target, action, &mut budget))
            }
        }
    })
}

pub(super) fn all(account: &Account<'_>) -> Option<Markup> {
    account.targets.first()?;
    let mut packages: BTreeMap<&str, BTreeMap<&str, usize>> = BTreeMap::new();
    for (own, target) in account.targets.iter().enumerate() {
        let (package, name) = split_label(&target.outcome.label);
        packages.entry(package).or_default().insert(name, own);
    }
    let mut budget = LOG_BUDGET;
    Some(html! {
        @for (package, targets) in &packages {
            details.package open[account.targets.len() <= FEW_TARGETS] {
                summary { b { "//" (package) } " " (statuses(targets.values().map(|&own| &account.targets[own]))) }
                @for &own in targets.values() { (entry(account, own, &mut budget)) }
            }
        }
    })
}

fn entry(account: &Account<'_>, own: usize, budget: &mut usize) -> Markup {
    let target = &account.targets[own];
    let status = name(target.outcome.status);
    html! {
        details {
            summary {
                code { (target.outcome.label) } " " span.badge.(status) { (status) } " "
                span.note { (target.outcome.kind) @if !target.spans.is_empty() { ", " (time(target.duration())) } }
            }
            // A link to something inside a fold opens the fold.
            div.entry id={ "t" (own) } {
                @if !target.deps.is_empty() {
                    p {
                        "Depends on "
                        @for &dep in target.deps.iter().take(MOST_LINKS) {
                            a href=(link(dep)) { (account.targets[dep].outcome.label) } " "
                        }
                        @if target.deps.len() > MOST_LINKS { "and " (count(target.deps.len() - MOST_LINKS, "other")) }
                    }
                }
                @for action in &target.actions {
                    p { @if let Some(file) = &action.file { code { (file) } " " } (story(action)) }
                    (log(target, action, budget))
                }
                @if target.actions.is_empty() { p.note { "No action ran." } }
            }
        }
    }
}

fn story(action: &ReportedAction<'_>) -> Markup {
    let reasons = action.past.as_ref().map(|past| past.reasons().join(", "));
    html! {
        @if action.has_run {
            span.(name(action.verdict)) { (name(action.verdict)) }
            " after " (time(action.duration())) ". Why it ran: " (reasons.unwrap_or_default()) ". "
        } @else if action.verdict.is_pass() {
            span.note { "cached" }
        } @else {
            span.(name(action.verdict)) { (name(action.verdict)) } ". "
        }
        span.failed { (action.message()) }
    }
}

fn log(target: &ReportedTarget<'_>, action: &ReportedAction<'_>, budget: &mut usize) -> Markup {
    let label = &target.outcome.label;
    if !action.past.as_ref().is_some_and(|past| past.has_log()) {
        return html! {};
    }
    if *budget == 0 {
        return html! { p.note { "The page has no room for this log: " code { "graph log " (label) } " prints it." } };
    }
    let log = excerpt_of(&action.log(), label);
    *budget = budget.saturating_sub(log.len());
    html! { pre { (log) } }
}
