//! `--json`.

use graph_build::{Outcome, Status};
use graph_plan::layout::out_folder;
use serde::Serialize;
use std::io::{self, BufWriter, Write};

#[derive(Serialize)]
struct BuildJson<'a> {
    ok: bool,
    executed: u32,
    calls: CallsJson,
    targets: Vec<TargetJson<'a>>,
    /// What stopped the build.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
}

#[derive(Serialize)]
struct CallsJson {
    executed: u32,
    cached: u32,
}

#[derive(Serialize)]
struct TargetJson<'a> {
    label: &'a str,
    status: Status,
    out: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    flaky: bool,
}

pub(crate) fn json(outcome: &Outcome, error: Option<&str>) -> io::Result<()> {
    let targets = outcome.targets.iter().map(|target| TargetJson {
        label: &target.label,
        status: target.status,
        out: target.has_outputs.then(|| out_folder(&target.label)),
        flaky: target.tally.flaky > 0,
    });
    let [executed, cached] = outcome.calls();
    let mut out = BufWriter::new(io::stdout().lock());
    serde_json::to_writer(
        &mut out,
        &BuildJson {
            ok: outcome.is_ok() && error.is_none(),
            error,
            executed: outcome.executed(),
            calls: CallsJson { executed, cached },
            targets: targets.collect(),
        },
    )?;
    writeln!(out)?;
    out.flush()
}
