//! `--profile`: Chrome's trace event format.

use super::account::Account;
use super::recorder::{Lanes, RecordedCall};
use serde_json::{Value, json};
use std::io::{self, Write};

/// Waits are shown as a second process.
const PROCESSES: [(&str, &str); 2] = [("Actions", "Job"), ("Waits", "Wait")];

const CALLS: usize = 3;

pub(super) const START: &str = r#"{"displayTimeUnit":"ms","traceEvents":["#;

pub(super) fn write(account: &Account<'_>, to: &mut dyn Write) -> io::Result<()> {
    let mut separator = "";
    write!(to, "{START}")?;
    let mut put = |event: Value| {
        writeln!(to, "{}", std::mem::replace(&mut separator, ","))?;
        serde_json::to_writer(&mut *to, &event).map_err(io::Error::from)
    };
    let name = |of: &str, pid: usize, tid: usize, name: &str| json!({"ph": "M", "name": of, "pid": pid, "tid": tid, "args": {"name": name}});
    for (pid, ((process, lane), lanes)) in
        (1..).zip(PROCESSES.iter().zip(account.recording.lanes()))
    {
        put(name("process_name", pid, 0, process))?;
        (1..=lanes)
            .try_for_each(|tid| put(name("thread_name", pid, tid, &format!("{lane} {tid}"))))?;
    }
    let mut critical = account.critical_path();
    critical.sort_unstable();
    for (at, span) in account.recording.spans.iter().enumerate() {
        let is_critical = critical.binary_search(&at).is_ok();
        let (pid, category, mut args) = match span.wait {
            Some(_) => (2, "wait", json!({})),
            None => {
                let verdict = format!("{:?}", span.verdict).to_lowercase();
                (
                    1,
                    "action",
                    json!({"verdict": verdict, "why": span.reasons}),
                )
            }
        };
        args["critical"] = is_critical.into();
        // From the rounded ends, so that neighbours never overlap.
        let [start, end] = [span.start, span.end].map(|time| time.as_micros() as u64);
        put(json!({
            "ph": "X", "name": span.title(), "cat": category, "args": args,
            "pid": pid, "tid": span.lane + 1, "ts": start, "dur": end - start,
        }))?;
    }
    let (mut lanes, calls) = (Lanes::default(), &account.recording.calls);
    if !calls.is_empty() {
        put(name("process_name", CALLS, 0, "Calls"))?;
    }
    for RecordedCall {
        action,
        report,
        end,
    } in calls
    {
        let start = end.saturating_sub(report.duration);
        let lane = lanes.place(start, *end);
        let [start, end] = [start, *end].map(|time| time.as_micros() as u64);
        let args =
            json!({"action": action, "cached": report.reason.is_none(), "why": report.reason});
        put(json!({
            "ph": "X", "name": report.name, "cat": "call", "args": args,
            "pid": CALLS, "tid": lane + 1, "ts": start, "dur": end - start,
        }))?;
    }
    writeln!(to, "\n]}}")
}
