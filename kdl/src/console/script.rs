//! The steps of a console script.

use crate::Text;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

/// Steps that run in order.
pub type Steps = Arc<[ConsoleStep]>;

/// `on` is the index of a console.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConsoleStep {
    /// Waits for any one of the patterns.
    Expect {
        on: usize,
        patterns: Vec<PatternSpec>,
        timeout: Option<Duration>,
    },
    /// Replaces the patterns that fail this lane's later `Expect`s. Only a run file has this step.
    FailOn {
        on: usize,
        patterns: Vec<PatternSpec>,
    },
    /// Types a line. `echo` says that the other side is expected to repeat it.
    Send {
        on: usize,
        line: Text,
        echo: bool,
    },
    Key {
        on: usize,
        name: String,
        bytes: Vec<u8>,
    },
    ExpectExit {
        on: usize,
        code: i32,
        timeout: Option<Duration>,
    },
    Sleep(Duration),
    Host(Vec<Text>),
    Set {
        name: String,
        value: Text,
    },
    /// Without `times`, until the script ends.
    Repeat {
        times: Option<u64>,
        steps: Steps,
    },
    Parallel {
        exit: JoinMode,
        lanes: Vec<LaneSpec>,
    },
    WaitAll,
    Check(StatCheck),
}

/// What is looked for in the output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PatternSpec {
    Text(Text),
    Regex(Text),
}

/// How many lanes of a `parallel` block must end before the script goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinMode {
    All,
    Any,
    None,
}

/// `lane "name" { … }`
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaneSpec {
    pub name: String,
    pub steps: Steps,
}

/// Bounds on the numbers recorded under a name. Without `stat`, on each of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StatCheck {
    pub name: String,
    pub stat: Option<Stat>,
    pub min: Option<f64>,
    pub max: Option<f64>,
}

// The bounds are finite.
impl Eq for StatCheck {}

/// What a `check` makes of the recorded numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stat {
    Count,
    Min,
    Mean,
    P50,
    P95,
    P99,
    Max,
}

impl Stat {
    /// Each with its name, in the order of the printed table.
    pub const ALL: [(&str, Self); 7] = [
        ("count", Self::Count),
        ("min", Self::Min),
        ("mean", Self::Mean),
        ("p50", Self::P50),
        ("p95", Self::P95),
        ("p99", Self::P99),
        ("max", Self::Max),
    ];
}

impl PatternSpec {
    /// The text or the pattern.
    pub fn text(&self) -> &Text {
        let (Self::Text(text) | Self::Regex(text)) = self;
        text
    }
}

impl ConsoleStep {
    /// Its own strings, without those of the steps inside it.
    pub(super) fn texts(&self) -> Vec<&Text> {
        match self {
            Self::Expect { patterns, .. } | Self::FailOn { patterns, .. } => {
                patterns.iter().map(PatternSpec::text).collect()
            }
            Self::Send { line: text, .. } | Self::Set { value: text, .. } => vec![text],
            Self::Host(argv) => argv.iter().collect(),
            Self::Key { .. }
            | Self::ExpectExit { .. }
            | Self::Sleep(_)
            | Self::Repeat { .. }
            | Self::Parallel { .. }
            | Self::WaitAll
            | Self::Check(_) => Vec::new(),
        }
    }
}

/// These steps and all those inside them.
pub fn all_steps(outer: &[ConsoleStep]) -> Vec<&ConsoleStep> {
    let mut steps: Vec<&ConsoleStep> = outer.iter().collect();
    let mut next = 0;
    while let Some(&step) = steps.get(next) {
        match step {
            ConsoleStep::Repeat { steps: body, .. } => steps.extend(body.iter()),
            ConsoleStep::Parallel { lanes, .. } => {
                steps.extend(lanes.iter().flat_map(|lane| lane.steps.iter()));
            }
            _ => {}
        }
        next += 1;
    }
    steps
}
