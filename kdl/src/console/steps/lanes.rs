//! Reads `repeat`, `parallel` and `wait-all`, and refuses a wait that could never end.

use super::LaneAnalysis;
use crate::console::{ConsoleStep, JoinMode, LaneSpec};
use crate::reader::NodeReader;
use crate::{Diagnostic, Span};

fn waits_forever(node: &NodeReader<'_>, waiter: &Span, lane: &str, repeat: &Span) {
    let error = Diagnostic::new(
        format!("this waits for lane `{lane}`, which never ends"),
        waiter,
    );
    let help = "give the `repeat` a count, or leave its lane running with `exit=\"none\"`";
    node.error(error.related(repeat, "it repeats without end").help(help));
}

impl LaneAnalysis<'_> {
    pub(super) fn repeat(&mut self, node: &mut NodeReader<'_>) -> ConsoleStep {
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
        ConsoleStep::Repeat { times, steps }
    }

    pub(super) fn wait_all(&mut self, node: &NodeReader<'_>, waiter: &Span) {
        if let Some((lane, repeat)) = self.left_running.drain(..).next() {
            waits_forever(node, waiter, &lane, &repeat);
        }
        self.waited = Some(waiter.clone());
    }

    pub(super) fn parallel(&mut self, node: &mut NodeReader<'_>) -> ConsoleStep {
        let exits = [
            ("all", JoinMode::All),
            ("any", JoinMode::Any),
            ("none", JoinMode::None),
        ];
        let exit = node
            .prop("exit")
            .and_then(|exit| exit.choice(&exits))
            .unwrap_or(JoinMode::All);
        let lanes = self.lanes(node);
        let endless: Vec<(String, Span)> = (lanes.iter())
            .filter_map(|(name, flow, _)| Some((name.clone(), flow.endless.clone()?)))
            .collect();
        let blocks =
            exit == JoinMode::All || (exit == JoinMode::Any && endless.len() == lanes.len());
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
            LaneSpec {
                name,
                steps: steps.into(),
            }
        });
        ConsoleStep::Parallel {
            exit,
            lanes: lanes.collect(),
        }
    }

    /// The lanes of a block, with those of one name joined.
    fn lanes(&self, block: &mut NodeReader<'_>) -> Vec<(String, Self, Vec<ConsoleStep>)> {
        let mut lanes: Vec<(String, Self, Vec<ConsoleStep>)> = Vec::new();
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
