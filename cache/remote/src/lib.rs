//! A client for the Remote Execution API, version 2.
//!
//! No call fails a build. When the server is down, slow or refuses, [`Remote`] gives it up for the
//! rest of the build, every call answers "not here" at once, and one warning says why.

mod batch;
mod cas;
mod connection;
mod execute;
mod follow;
mod health;
mod job;
mod link;
mod operations;
mod received;
mod results;
mod retry;
mod server;
mod sha;
mod source;
mod stream;
mod tree;

pub use execute::FinishedJob;
pub use job::RemoteJob;
pub use received::{seal, unseal, vetted};
pub use server::{DeclaredServer, Server};
pub use sha::Sha;
pub use source::BlobSource;
pub use tree::RemoteInput;

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use graph_cache::store::Store;
use std::sync::Arc;

/// Why the server could not help. What the user needs to know is in [`Remote::warning`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unavailable {
    /// It lacks this one thing, or has it damaged.
    Missing,
    /// It has been given up on.
    Down,
}

type Result<T, E = Unavailable> = std::result::Result<T, E>;

/// One build's use of one server. Clones share it.
#[derive(Clone)]
pub struct Remote {
    connection: Arc<connection::Connection>,
    cas: Arc<cas::Cas>,
    operations: Arc<operations::Operations>,
    store: Arc<Store>,
}

impl Remote {
    /// Connects at the first call. Must be called within a tokio runtime.
    pub fn new(server: &Server, store: Arc<Store>) -> Self {
        let connection = Arc::new(connection::Connection::new(server));
        Self {
            cas: Arc::new(cas::Cas::new(&connection)),
            operations: Arc::default(),
            connection,
            store,
        }
    }

    /// Whether the server has been given up on.
    pub fn is_down(&self) -> bool {
        self.connection.health.is_down()
    }

    /// The gravest problem so far, with no header's value in it.
    pub fn warning(&self) -> Option<String> {
        let problem = self.connection.health.problem()?;
        Some(self.connection.server.describe(&problem))
    }

    /// Records a problem that does not end the use of the server.
    pub fn warn(&self, problem: String) {
        self.connection.health.warn(problem);
    }
}
