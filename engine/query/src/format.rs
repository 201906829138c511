//! An answer as text.

use crate::answer::{AnswerFormat, AnswerSet, QueryAnswer};
use crate::edges::DependencyEdges;
use crate::walk::PathSet;
use graph_kdl::Kind;
use graph_plan::layout::out_folder;
use graph_plan::{NodeId, Plan};
use serde::Serialize;
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Write};

/// A deeper branch of a tree starts again at the margin.
const DEEPEST_BRANCH: usize = 40;

/// What a drawing shows: an edge appears when both of its ends are in the answer.
struct Drawing<'d> {
    names: Vec<&'d str>,
    /// `None` for a file.
    kinds: Vec<Option<Kind>>,
    deps: Vec<Vec<usize>>,
}

#[derive(Serialize)]
struct Described<'d> {
    label: &'d str,
    kind: Kind,
    about: Option<String>,
    tags: &'d [&'d str],
    deps: Vec<&'d str>,
    out: Option<String>,
}

impl QueryAnswer<'_> {
    /// Prints it in the format that it was made for.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let drawing = || match &self.members {
            AnswerSet::Targets(nodes) => Drawing::of_targets(&self.plan, &self.edges, nodes),
            AnswerSet::Files(paths) => Drawing::of_files(paths),
        };
        match self.format {
            AnswerFormat::Labels => {
                (drawing().names.iter()).try_for_each(|name| writeln!(out, "{name}"))
            }
            AnswerFormat::Json => self.json(out),
            AnswerFormat::Tree => drawing().tree(out),
            AnswerFormat::Dot => drawing().dot(out),
            AnswerFormat::Mermaid => drawing().mermaid(out),
        }
    }

    fn json(&self, out: &mut impl Write) -> io::Result<()> {
        let plan = &self.plan;
        let describe = |&node: &NodeId| {
            let head = &plan[node];
            Described {
                label: head.label,
                kind: head.kind,
                about: head.target().about,
                tags: &head.tags,
                deps: plan.deps(node).iter().map(|&dep| plan[dep].label).collect(),
                out: head.has_outputs.then(|| out_folder(head.label)),
            }
        };
        match &self.members {
            AnswerSet::Targets(nodes) => {
                let targets: Vec<_> = nodes.iter().map(describe).collect();
                serde_json::to_writer(&mut *out, &BTreeMap::from([("targets", targets)]))?;
            }
            AnswerSet::Files(paths) => {
                serde_json::to_writer(&mut *out, &BTreeMap::from([("files", paths)]))?;
            }
        }
        writeln!(out)
    }
}

impl<'d> Drawing<'d> {
    fn of_targets(plan: &Plan<'d>, edges: &DependencyEdges, nodes: &[NodeId]) -> Self {
        let mut positions = vec![None; plan.heads().len()];
        for (position, &node) in nodes.iter().enumerate() {
            positions[node] = Some(position);
        }
        let shown = |&node: &NodeId| {
            edges.0[node]
                .iter()
                .filter_map(|&dep| positions[dep])
                .collect()
        };
        Self {
            names: nodes.iter().map(|&node| plan[node].label).collect(),
            kinds: nodes.iter().map(|&node| Some(plan[node].kind)).collect(),
            deps: nodes.iter().map(shown).collect(),
        }
    }

    fn of_files(paths: &'d PathSet) -> Self {
        Self {
            names: paths.iter().map(String::as_str).collect(),
            kinds: vec![None; paths.len()],
            deps: vec![Vec::new(); paths.len()],
        }
    }

    /// Each target's dependencies are shown once. `(*)` marks where they are left out.
    fn tree(&self, out: &mut impl Write) -> io::Result<()> {
        let mut is_root = vec![true; self.names.len()];
        self.deps
            .iter()
            .flatten()
            .for_each(|&dep| is_root[dep] = false);
        let mut roots: VecDeque<usize> = (0..is_root.len()).filter(|&at| is_root[at]).collect();
        let mut is_shown = vec![false; self.names.len()];
        // A cycle may have nothing above it.
        let mut all = 0..self.names.len();
        while let Some(root) = roots.pop_front().or_else(|| all.find(|&at| !is_shown[at])) {
            is_shown[root] = true;
            writeln!(out, "{}", self.names[root])?;
            let mut branches = vec![&self.deps[root][..]];
            while let Some((rest, above)) = branches.split_last_mut() {
                let Some(&node) = rest.split_off_first() else {
                    branches.pop();
                    continue;
                };
                for branch in &*above {
                    write!(out, "{}", if branch.is_empty() { "    " } else { "│   " })?;
                }
                let fork = if rest.is_empty() {
                    "└──"
                } else {
                    "├──"
                };
                let is_new = !std::mem::replace(&mut is_shown[node], true);
                let mut mark = "";
                if is_new && branches.len() < DEEPEST_BRANCH {
                    branches.push(&self.deps[node]);
                } else if !self.deps[node].is_empty() {
                    roots.extend(is_new.then_some(node));
                    mark = " (*)";
                }
                writeln!(out, "{fork} {}{mark}", self.names[node])?;
            }
        }
        Ok(())
    }

    fn dot(&self, out: &mut impl Write) -> io::Result<()> {
        // Graphviz reads both backslashes and entities in a label.
        let quote = |name: &&str| {
            let escaped = name.replace('\\', r"\\").replace('"', "\\\"");
            format!("\"{}\"", escaped.replace('&', "&amp;").replace('\n', r"\n"))
        };
        let names: Vec<String> = self.names.iter().map(quote).collect();
        writeln!(out, "digraph targets {{\n    rankdir=LR")?;
        for (name, kind) in names.iter().zip(&self.kinds) {
            let shape = match kind {
                Some(Kind::Build) => "box",
                Some(Kind::Test) => "ellipse",
                Some(Kind::Task) => "hexagon",
                Some(Kind::Group) => "folder",
                Some(Kind::Fetch) => "cylinder",
                None => "note",
            };
            writeln!(out, "    {name} [shape={shape}]")?;
        }
        for (from, to) in self.edges() {
            writeln!(out, "    {} -> {}", names[from], names[to])?;
        }
        writeln!(out, "}}")
    }

    fn mermaid(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "flowchart LR")?;
        for (node, (name, kind)) in self.names.iter().zip(&self.kinds).enumerate() {
            let (open, close) = match kind {
                Some(Kind::Build) | None => ("[", "]"),
                Some(Kind::Test) => ("([", "])"),
                Some(Kind::Task) => ("{{", "}}"),
                Some(Kind::Group) => ("[[", "]]"),
                Some(Kind::Fetch) => ("[(", ")]"),
            };
            // Mermaid reads HTML and Markdown even between quotes.
            let escape = |c: char| match c.is_alphanumeric() || "/:.- ".contains(c) {
                true => c.to_string(),
                false => format!("#{};", u32::from(c)),
            };
            let text: String = name.chars().map(escape).collect();
            writeln!(out, "    n{node}{open}\"{text}\"{close}")?;
        }
        (self.edges()).try_for_each(|(from, to)| writeln!(out, "    n{from} --> n{to}"))
    }

    fn edges(&self) -> impl Iterator<Item = (usize, usize)> {
        let from_each = self.deps.iter().enumerate();
        from_each.flat_map(|(from, deps)| deps.iter().map(move |&to| (from, to)))
    }
}
