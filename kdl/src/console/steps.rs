//! Reads a `script`, and refuses one that could never end or that uses a value before it exists.

use super::lower::{command, console_index};
use super::{Check, Console, Device, Exit, Lane, Match, Stat, Step, Steps, keys};
use crate::reader::Reader;
use crate::value::Value;
use crate::{Diagnostic, Hole, Span};
use regex_syntax::hir::{Hir, HirKind};
use std::collections::BTreeSet;
use std::time::Duration;

const STEPS: &[&str] = &[
    "expect",
    "send",
    "expect-exit",
    "sleep",
    "host",
    "set",
    "repeat",
    "parallel",
    "wait-all",
    "check",
];

/// What is known of one lane at some point of the script.
struct Flow<'a> {
    consoles: &'a [Console],
    /// The console of a step that names none.
    on: usize,
    recorded: BTreeSet<String>,
    /// The `repeat` that this lane never leaves.
    endless: Option<Span>,
    /// The endless lanes that it has left running, each with its `repeat`.
    left_running: Vec<(String, Span)>,
    /// Its last `wait-all`.
    waited: Option<Span>,
}

pub(super) fn script(node: &mut Reader<'_>, consoles: &[Console]) -> Steps {
    let forwards = consoles.iter().flat_map(|console| match &console.device {
        Device::Qemu(qemu) => qemu.forwards.as_slice(),
        _ => &[],
    });
    let mut flow = Flow::new(
        consoles,
        0,
        forwards.map(|(name, _)| name.clone()).collect(),
    );
    flow.on = flow.console(node);
    let steps = flow.block(node);
    if let Some(repeat) = &flow.endless {
        let error = Diagnostic::new("this `repeat` keeps the script from ever ending", repeat);
        node.error(error.help("give it a count, or put it in a lane of `parallel exit=\"none\"`"));
    }
    steps.into()
}

/// Adds a node's `regex=` to its plain patterns, and gives the names of its groups.
pub(super) fn patterns(
    node: &mut Reader<'_>,
    mut patterns: Vec<Match>,
) -> (Vec<Match>, Vec<String>) {
    let mut groups = Vec::new();
    let regex = node.prop("regex");
    if let Some((value, text)) = regex.and_then(|value| Some((value, value.text()?))) {
        let source = text.string(&|_| vec!["x".to_owned()]);
        match regex_syntax::ParserBuilder::new()
            .utf8(false)
            .build()
            .parse(&source)
        {
            Ok(hir) => named_groups(&hir, &mut groups),
            Err(error) => {
                value.refuse::<()>(error.to_string(), "the syntax is that of Rust's `regex`");
            }
        }
        patterns.push(Match::Regex(text));
    }
    if patterns.is_empty() && regex.is_none() {
        node.error(Diagnostic::new(
            format!("`{}` needs a text or `regex=`", node.name()),
            node.span(),
        ));
    }
    for empty in patterns
        .iter()
        .map(Match::text)
        .filter(|text| text.plain().as_deref() == Some(""))
    {
        node.error(
            Diagnostic::new("an empty pattern matches anything", &empty.span)
                .help("give the text to look for"),
        );
    }
    (patterns, groups)
}

fn named_groups(hir: &Hir, groups: &mut Vec<String>) {
    if let HirKind::Capture(group) = hir.kind() {
        groups.extend(group.name.as_deref().map(str::to_owned));
    }
    hir.kind()
        .subs()
        .iter()
        .for_each(|sub| named_groups(sub, groups));
}

fn timeout(node: &mut Reader<'_>) -> Option<Duration> {
    node.prop("timeout")?.duration()
}

fn waits_forever(node: &Reader<'_>, waiter: &Span, lane: &str, repeat: &Span) {
    let error = Diagnostic::new(
        format!("this waits for lane `{lane}`, which never ends"),
        waiter,
    );
    let help = "give the `repeat` a count, or leave its lane running with `exit=\"none\"`";
    node.error(error.related(repeat, "it repeats without end").help(help));
}

impl<'a> Flow<'a> {
    fn new(consoles: &'a [Console], on: usize, recorded: BTreeSet<String>) -> Self {
        Self {
            consoles,
            on,
            recorded,
            endless: None,
            left_running: Vec::new(),
            waited: None,
        }
    }

    fn console(&self, node: &mut Reader<'_>) -> usize {
        node.prop("on")
            .and_then(|on| console_index(&on, self.consoles))
            .unwrap_or(self.on)
    }

    fn block(&mut self, parent: &mut Reader<'_>) -> Vec<Step> {
        let mut steps = Vec::new();
        for mut node in parent.children(STEPS) {
            if let Some(repeat) = self.endless.take() {
                let error = Diagnostic::new("this step is never reached", node.span());
                node.error(
                    error
                        .related(&repeat, "this repeats without end")
                        .help("give the `repeat` a count"),
                );
            }
            let mut names = Vec::new();
            let first = steps.len();
            if node.name() == "set" {
                for (name, value) in node.props() {
                    names.push(name.value.clone());
                    steps.extend(value.text().map(|value| Step::Set {
                        name: name.value,
                        value,
                    }));
                }
            } else {
                steps.extend(self.step(&mut node, &mut names));
            }
            steps[first..]
                .iter()
                .for_each(|step| self.check_values(&node, step));
            self.recorded.extend(names);
        }
        steps
    }

    fn check_values(&self, node: &Reader<'_>, step: &Step) {
        for text in step.texts() {
            for hole in text.holes() {
                if let Hole::Recorded(name) = hole
                    && !self.recorded.contains(name)
                {
                    let error = Diagnostic::new(
                        format!("`{name}` is no variable, and no earlier step records it"),
                        &text.span,
                    );
                    let help = format!(
                        "record it with `(?<{name}>…)`, or give it a first value with `set {name}=\"…\"`"
                    );
                    node.error(error.help(help).suggest(name, &self.recorded));
                }
            }
        }
    }

    /// Adds to `names` what the step records.
    fn step(&mut self, node: &mut Reader<'_>, names: &mut Vec<String>) -> Option<Step> {
        Some(match node.name() {
            "expect" => {
                let (on, timeout) = (self.console(node), timeout(node));
                let text = node
                    .optional_arg()
                    .and_then(|text| text.text())
                    .map(Match::Text);
                let (patterns, groups) = patterns(node, text.into_iter().collect());
                if patterns.len() > 1 {
                    node.error(Diagnostic::new(
                        "`expect` takes a text or `regex=`, not both",
                        node.span(),
                    ));
                }
                *names = groups;
                Step::Expect {
                    on,
                    patterns,
                    timeout,
                }
            }
            "send" => self.send(node)?,
            "expect-exit" => {
                let (on, timeout) = (self.console(node), timeout(node));
                if matches!(self.consoles[on].device, Device::Serial(_)) {
                    let error = Diagnostic::new("a serial line has no exit code", node.span());
                    node.error(error.help("`expect` the last thing that the board prints"));
                }
                let code = node
                    .optional_arg()
                    .map_or(Some(0), |code| code.integer::<u8>())?
                    .into();
                Step::ExpectExit { on, code, timeout }
            }
            "sleep" => Step::Sleep(node.duration()?),
            "host" => Step::Host(command(node)),
            "repeat" => self.repeat(node),
            "parallel" => self.parallel(node),
            "wait-all" => {
                self.wait_all(node, node.span());
                Step::WaitAll
            }
            _ => Step::Check(Check {
                stat: node.prop("stat").and_then(|stat| stat.choice(&Stat::ALL)),
                min: node.prop("min").as_ref().and_then(Value::float),
                max: node.prop("max").as_ref().and_then(Value::float),
                name: node.arg("the name of a recorded value")?.string()?,
            }),
        })
    }

    fn send(&self, node: &mut Reader<'_>) -> Option<Step> {
        let on = self.console(node);
        if let Some(key) = node.prop("key") {
            let name = key.string()?;
            let bytes = keys::bytes(&name)
                .or_else(|| key.refuse(format!("unknown key `{name}`"), keys::help()))?;
            return Some(Step::Key { on, name, bytes });
        }
        let echo = node
            .prop("echo")
            .and_then(|echo| echo.flag())
            .unwrap_or(true);
        let line = node.arg("a line or `key=`")?.text()?;
        Some(Step::Send { on, line, echo })
    }

    fn repeat(&mut self, node: &mut Reader<'_>) -> Step {
        let times = node
            .optional_arg()
            .map(|times| times.integer().unwrap_or(1));
        let earlier = self.waited.take();
        let steps = self.block(node).into();
        // The next round's `wait-all` meets the lanes that this round leaves running.
        if let Some(waiter) = self
            .waited
            .clone()
            .filter(|_| times.is_none_or(|times| times > 1))
        {
            self.wait_all(node, &waiter);
        }
        self.waited = self.waited.take().or(earlier);
        if times.is_none() {
            self.endless = Some(node.span().clone());
        }
        Step::Repeat { times, steps }
    }

    fn wait_all(&mut self, node: &Reader<'_>, waiter: &Span) {
        if let Some((lane, repeat)) = self.left_running.drain(..).next() {
            waits_forever(node, waiter, &lane, &repeat);
        }
        self.waited = Some(waiter.clone());
    }

    fn parallel(&mut self, node: &mut Reader<'_>) -> Step {
        let exits = [("all", Exit::All), ("any", Exit::Any), ("none", Exit::None)];
        let exit = node
            .prop("exit")
            .and_then(|exit| exit.choice(&exits))
            .unwrap_or(Exit::All);
        let lanes = self.lanes(node);
        let endless: Vec<(String, Span)> = (lanes.iter())
            .filter_map(|(name, flow, _)| Some((name.clone(), flow.endless.clone()?)))
            .collect();
        let blocks = exit == Exit::All || (exit == Exit::Any && endless.len() == lanes.len());
        match endless.first() {
            Some((lane, repeat)) if blocks => waits_forever(node, node.span(), lane, repeat),
            _ => self.left_running.extend(endless),
        }
        if lanes.is_empty() {
            node.error(Diagnostic::new("`parallel` needs a `lane`", node.span()));
        }
        let lanes = lanes.into_iter().map(|(name, flow, steps)| {
            self.recorded.extend(flow.recorded);
            let inner = flow.left_running.into_iter();
            self.left_running
                .extend(inner.map(|(inner, repeat)| (format!("{name}/{inner}"), repeat)));
            Lane {
                name,
                steps: steps.into(),
            }
        });
        Step::Parallel {
            exit,
            lanes: lanes.collect(),
        }
    }

    /// The lanes of a block, with those of one name joined.
    fn lanes(&self, block: &mut Reader<'_>) -> Vec<(String, Self, Vec<Step>)> {
        let mut lanes: Vec<(String, Self, Vec<Step>)> = Vec::new();
        let default = self.console(block);
        for mut node in block.children(&["lane"]) {
            let name = node
                .arg("a name")
                .and_then(|name| name.string())
                .unwrap_or_default();
            if name == "main" || name.contains('/') {
                let error =
                    Diagnostic::new(format!("a lane cannot be named `{name}`"), node.span());
                node.error(
                    error.help("`main` is the script itself, and `/` marks a lane inside a lane"),
                );
            }
            let index = lanes
                .iter()
                .position(|(known, ..)| *known == name)
                .unwrap_or_else(|| {
                    let mut flow = Self::new(self.consoles, default, self.recorded.clone());
                    flow.endless = self
                        .left_running
                        .iter()
                        .find(|(lane, _)| *lane == name)
                        .map(|(_, repeat)| repeat.clone());
                    lanes.push((name, flow, Vec::new()));
                    lanes.len() - 1
                });
            let (_, flow, steps) = &mut lanes[index];
            flow.on = flow.console(&mut node);
            steps.extend(flow.block(&mut node));
        }
        lanes
    }
}
