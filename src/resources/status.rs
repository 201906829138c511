//! Bare `graph resources`: holders, queues and scores.

use crate::failure::Failure;
use crate::render::remark;
use graph_build::boards::BoardHost;
use graph_kdl::resources::Resource;
use graph_resources::{
    BoardHistory, BoardStatus, Holder, Requester, Score, now, statuses, time_since,
};
use serde::Serialize;
use std::collections::BTreeMap;
use std::io::{self, Write};

#[derive(Serialize)]
struct ResourceRow<'a> {
    name: &'a str,
    host: Option<&'a str>,
    /// Why its host gave no answer. All that comes from there is then blank.
    unreachable: Option<&'a str>,
    slots: u32,
    pools: &'a [String],
    attrs: &'a BTreeMap<String, String>,
    /// Who disabled it, and why.
    disabled: Option<String>,
    set_aside: bool,
    holders: &'a [Holder],
    queue: Vec<QueueRow<'a>>,
    runs: u64,
    /// With the weights of its first pool.
    score: Score,
}

#[derive(Serialize)]
struct QueueRow<'a> {
    #[serde(flatten)]
    asker: &'a Requester,
    since: f64,
}

pub(super) fn print(host: &BoardHost, json: bool) -> Result<(), Failure> {
    let statuses = statuses(&host.lab, &host.user)?;
    let known = (host.lab.resources.iter()).filter_map(|it| Some((it, statuses.get(&it.name)?)));
    let rows: Vec<_> = known
        .map(|(it, status)| ResourceRow::new(host, it, status))
        .collect();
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

impl<'a> ResourceRow<'a> {
    fn new(
        host: &BoardHost,
        resource: &'a Resource,
        status: &'a Result<BoardStatus, String>,
    ) -> Self {
        let known = status.as_ref().ok();
        let record = known.map(|it| it.record.clone()).unwrap_or_default();
        let history = BoardHistory([(resource.name.clone(), record.clone())].into());
        let weights = resource.pools.first().and_then(|it| host.lab.weights(it));
        let queue = known.into_iter().flat_map(|status| &status.queue);
        Self {
            name: &resource.name,
            host: resource.host.as_ref().map(|host| &*host.destination),
            unreachable: status.as_ref().err().map(String::as_str),
            slots: known.map_or(resource.slots, |status| status.slots),
            pools: &resource.pools,
            attrs: &resource.attrs,
            set_aside: record.is_set_aside(now()),
            disabled: record.disabled,
            holders: known.map_or(&[], |status| &status.holders),
            queue: queue
                .map(|it| QueueRow {
                    asker: &it.asker,
                    since: it.since,
                })
                .collect(),
            runs: record.runs,
            score: Score::of(resource, &history, weights.unwrap_or_default(), now()),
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
        write!(out, "{}", console::style(self.name).bold())?;
        if let Some(host) = self.host {
            write!(out, " on {host}")?;
        }
        if let Some(cause) = self.unreachable {
            return writeln!(out, ": {cause}");
        }
        write!(out, ": {}", self.state())?;
        if self.slots > 1 {
            write!(out, ", {} slots", self.slots)?;
        }
        if !self.pools.is_empty() {
            write!(out, " [{}]", self.pools.join(", "))?;
        }
        let plural = if self.runs == 1 { "" } else { "s" };
        writeln!(out, "\n  {}, {} run{plural}", self.score, self.runs)?;
        for holder in self.holders {
            writeln!(out, "  {holder}")?;
        }
        for (place, QueueRow { asker, since }) in (1..).zip(&self.queue) {
            writeln!(out, "  {place}. {asker} has waited {}", time_since(*since))?;
        }
        Ok(())
    }
}
