//! Boards on other machines.
//!
//! The supervisor starts `graph` on each host through ssh. That process waits in the host's own
//! queue, holds the locks and runs the hooks. Everything travels on its standard input and output,
//! so there is no server and no port.

pub(crate) mod acquire;
pub(crate) mod client_link;
pub(crate) mod hold;
pub(crate) mod link;
mod plan;
pub(crate) mod relay;
mod session;
mod strategy;
pub(crate) mod wire;
