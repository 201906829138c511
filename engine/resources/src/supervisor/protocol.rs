//! What a supervisor says to `graph`. Both are the same program, so nothing is kept.
//!
//! `graph` sends its request, and at the end a verdict. The end of its stream cancels.

use crate::error::BoardError;
use crate::history::UseOutcome;
use crate::request::BoardNotice;
use graph_kdl::resources::Resource;
use serde::{Deserialize, Serialize};

/// What the holder needs in order to use its boards.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Grant {
    /// One for each need. The `attrs` and `paths` of a board on another machine lead to it from
    /// here, so they are not the declared ones.
    pub boards: Vec<Resource>,
    /// Every process that uses them must be on this trail. The supervisor ends those before it frees
    /// the boards.
    pub trail: String,
    /// Tells a `graph` among those processes what is held already.
    pub variable: (String, String),
}

/// `graph`'s last message.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Finish {
    pub verdict: UseOutcome,
    /// A process that used the boards may still be alive.
    pub needs_sweep: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum SupervisorMessage {
    Notice(BoardNotice),
    Granted(Grant),
    Failed(BoardError),
    Freed,
}
