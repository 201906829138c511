//! Bare `graph resources`: holders, queues and scores.

use super::describe;
use crate::failure::Failure;
use crate::render::remark;
use graph_kdl::resources::Resource;
use graph_resources::{Asker, History, Holder, Score, Ticket, now, time_since};
use graph_run::boards::{Host, lock_folder};
use serde::Serialize;
use std::collections::BTreeMap;
use std::io::{self, Write};

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    slots: u32,
    pools: &'a [String],
    attrs: &'a BTreeMap<String, String>,
    /// Who disabled it, and why.
    disabled: Option<String>,
    set_aside: bool,
    holders: Vec<Holder>,
    queue: Vec<Place<'a>>,
    runs: u64,
    /// With the weights of its first pool.
    score: Score,
}

#[derive(Serialize)]
struct Place<'a> {
    #[serde(flatten)]
    asker: &'a Asker,
    since: f64,
}

pub(super) fn print(host: &Host, json: bool) -> Result<(), Failure> {
    let folder = lock_folder()?;
    let (history, queue) = (folder.history(&host.lab), folder.queue()?);
    let mut rows = Vec::new();
    for resource in &host.lab.resources {
        let holders = folder.holders(&resource.name)?;
        rows.push(Row::new(host, resource, &history, holders, &queue));
    }
    let mut out = io::stdout().lock();
    if json {
        return Ok(writeln!(
            out,
            "{}",
            serde_json::json!({ "resources": rows })
        )?);
    }
    if rows.is_empty() {
        remark("no resource is declared, in `graph.kdl` or in the file that $GRAPH_LAB names");
    }
    Ok(rows.iter().try_for_each(|row| row.write(&mut out))?)
}

impl<'a> Row<'a> {
    fn new(
        host: &Host,
        resource: &'a Resource,
        history: &History,
        holders: Vec<Holder>,
        queue: &'a [Ticket],
    ) -> Self {
        let record = history.of(&resource.name);
        let weights = resource
            .pools
            .first()
            .and_then(|pool| host.lab.weights(pool));
        let waiting = queue.iter().filter(|ticket| ticket.wants(&resource.name));
        Self {
            name: &resource.name,
            slots: resource.slots,
            pools: &resource.pools,
            attrs: &resource.attrs,
            set_aside: record.is_set_aside(now()),
            disabled: record.disabled,
            holders,
            queue: waiting
                .map(|it| Place {
                    asker: &it.asker,
                    since: it.since,
                })
                .collect(),
            runs: record.runs,
            score: Score::of(resource, history, weights.unwrap_or_default(), now()),
        }
    }

    fn state(&self) -> String {
        match (&self.disabled, self.holders.is_empty()) {
            (Some(note), _) => format!("disabled by {note}"),
            _ if self.set_aside => "set aside, as its `reset` kept failing".to_owned(),
            (_, true) => "free".to_owned(),
            (_, false) => "in use".to_owned(),
        }
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        write!(
            out,
            "{}: {}",
            console::style(self.name).bold(),
            self.state()
        )?;
        if self.slots > 1 {
            write!(out, ", {} slots", self.slots)?;
        }
        if !self.pools.is_empty() {
            write!(out, " [{}]", self.pools.join(", "))?;
        }
        let plural = if self.runs == 1 { "" } else { "s" };
        writeln!(
            out,
            "\n  {}, {} run{plural}",
            describe(&self.score),
            self.runs
        )?;
        for holder in &self.holders {
            writeln!(out, "  {holder}")?;
        }
        for (place, Place { asker, since }) in (1..).zip(&self.queue) {
            writeln!(out, "  {place}. {asker} has waited {}", time_since(*since))?;
        }
        Ok(())
    }
}
