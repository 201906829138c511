//! Reads a `script`, and refuses one that uses a value before it exists.

mod lanes;

use super::values::{command, console_index};
use super::{ConsoleSpec, ConsoleStep, Device, PatternSpec, Stat, StatCheck, Steps, keys};
use crate::reader::NodeReader;
use crate::value::Value;
use crate::{Diagnostic, Placeholder, Span};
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
struct LaneAnalysis<'a> {
    consoles: &'a [ConsoleSpec],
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

pub(super) fn script(node: &mut NodeReader<'_>, consoles: &[ConsoleSpec]) -> Steps {
    let forwards = consoles.iter().flat_map(|console| match &console.device {
        Device::Qemu(qemu) => qemu.forwards.as_slice(),
        _ => &[],
    });
    let mut flow = LaneAnalysis::new(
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
    node: &mut NodeReader<'_>,
    mut patterns: Vec<PatternSpec>,
) -> (Vec<PatternSpec>, Vec<String>) {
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
        patterns.push(PatternSpec::Regex(text));
    }
    if patterns.is_empty() && regex.is_none() {
        node.error(Diagnostic::new(
            format!("`{}` needs a text or `regex=`", node.name()),
            node.span(),
        ));
    }
    for empty in patterns
        .iter()
        .map(PatternSpec::text)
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

fn timeout(node: &mut NodeReader<'_>) -> Option<Duration> {
    node.prop("timeout")?.duration()
}

impl<'a> LaneAnalysis<'a> {
    fn new(consoles: &'a [ConsoleSpec], on: usize, recorded: BTreeSet<String>) -> Self {
        Self {
            consoles,
            on,
            recorded,
            endless: None,
            left_running: Vec::new(),
            waited: None,
        }
    }

    fn console(&self, node: &mut NodeReader<'_>) -> usize {
        node.prop("on")
            .and_then(|on| console_index(&on, self.consoles))
            .unwrap_or(self.on)
    }

    fn block(&mut self, parent: &mut NodeReader<'_>) -> Vec<ConsoleStep> {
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
                    steps.extend(value.text().map(|value| ConsoleStep::Set {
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

    fn check_values(&self, node: &NodeReader<'_>, step: &ConsoleStep) {
        for text in step.texts() {
            for placeholder in text.placeholders() {
                if let Placeholder::Recorded(name) = placeholder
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
    fn step(&mut self, node: &mut NodeReader<'_>, names: &mut Vec<String>) -> Option<ConsoleStep> {
        Some(match node.name() {
            "expect" => {
                let (on, timeout) = (self.console(node), timeout(node));
                let text = node
                    .optional_arg()
                    .and_then(|text| text.text())
                    .map(PatternSpec::Text);
                let (patterns, groups) = patterns(node, text.into_iter().collect());
                if patterns.len() > 1 {
                    node.error(Diagnostic::new(
                        "`expect` takes a text or `regex=`, not both",
                        node.span(),
                    ));
                }
                *names = groups;
                ConsoleStep::Expect {
                    on,
                    patterns,
                    timeout,
                }
            }
            "send" => self.send(node)?,
            "expect-exit" => {
                let (on, timeout) = (self.console(node), timeout(node));
                let code = node.optional_arg();
                if code.is_some() && matches!(self.consoles[on].device, Device::Serial(_)) {
                    let error = Diagnostic::new("a serial line has no exit code", node.span());
                    node.error(error.help(
                        "without a code, this waits for the line to drop or the board to reset",
                    ));
                }
                let code = code.map_or(Some(0), |code| code.integer::<u8>())?.into();
                ConsoleStep::ExpectExit { on, code, timeout }
            }
            "sleep" => ConsoleStep::Sleep(node.duration()?),
            "host" => ConsoleStep::Host(command(node)),
            "repeat" => self.repeat(node),
            "parallel" => self.parallel(node),
            "wait-all" => {
                self.wait_all(node, node.span());
                ConsoleStep::WaitAll
            }
            "check" => ConsoleStep::Check(StatCheck {
                stat: node.prop("stat").and_then(|stat| stat.choice(&Stat::ALL)),
                min: node.prop("min").as_ref().and_then(Value::float),
                max: node.prop("max").as_ref().and_then(Value::float),
                name: node.arg("the name of a recorded value")?.string()?,
            }),
            name => unreachable!("`{name}` is in `STEPS`, and is not read"),
        })
    }

    fn send(&self, node: &mut NodeReader<'_>) -> Option<ConsoleStep> {
        let on = self.console(node);
        if let Some(key) = node.prop("key") {
            let name = key.string()?;
            let bytes = keys::key_bytes(&name)
                .or_else(|| key.refuse(format!("unknown key `{name}`"), keys::help()))?;
            return Some(ConsoleStep::Key { on, name, bytes });
        }
        let echo = node
            .prop("echo")
            .and_then(|echo| echo.flag())
            .unwrap_or(true);
        let line = node.arg("a line or `key=`")?.text()?;
        Some(ConsoleStep::Send { on, line, echo })
    }
}
