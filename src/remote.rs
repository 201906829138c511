//! The flags for a Remote Execution API server.

use graph_build::RemoteRequest;

#[derive(clap::Args, Default)]
pub(crate) struct RemoteArgs {
    /// Take results from this server, grpc[s]://HOST:PORT[/INSTANCE], or `off` [default: $GRAPH_REMOTE, or as graph.kdl says]
    #[arg(long, value_name = "URL")]
    remote: Option<String>,
    /// Upload results to the server too
    #[arg(long)]
    remote_write: bool,
    /// Run actions on the server's workers
    #[arg(long)]
    remote_exec: bool,
}

impl RemoteArgs {
    pub(crate) fn request(&self) -> RemoteRequest {
        RemoteRequest {
            url: self.remote.clone(),
            write: self.remote_write,
            execute: self.remote_exec,
        }
    }
}
