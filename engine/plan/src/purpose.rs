//! Which kinds of targets a request is after.

use crate::Head;
use graph_kdl::Kind;
use serde::Serialize;

pub(crate) const MANUAL: &str = "manual";

/// Decides what a wildcard takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Purpose {
    /// Builds, fetches and groups.
    Build,
    /// Tests.
    Test,
    /// Both of those.
    #[default]
    Any,
    /// Tasks and `manual` targets too.
    Inspect,
}

impl Purpose {
    pub(crate) fn takes(self, head: &Head<'_>, tags: &[String]) -> bool {
        let held_back = head.tags.contains(&MANUAL) && !tags.iter().any(|tag| tag == MANUAL);
        match (self, head.kind) {
            (Self::Inspect, _) => true,
            (_, Kind::Task) | (Self::Build, Kind::Test) => false,
            (Self::Test, kind) => kind == Kind::Test && !held_back,
            _ => !held_back,
        }
    }
}
