//! `graph cache`.

use crate::failure::Failure;
use bytesize::ByteSize;
use graph_cache::store::Store;
use serde_json::json;
use std::io::{self, Write};
use std::process::ExitCode;

#[derive(clap::Args)]
pub(crate) struct CacheArgs {
    #[command(subcommand)]
    command: CacheCommand,
    /// Print the answer as one JSON document
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum CacheCommand {
    /// Say where the cache is, and how large
    #[command(after_help = "Example:\n  graph cache stats --json")]
    Stats,
    /// Remove the least recently used results, until the cache fits its limit
    #[command(after_help = "Example:\n  graph cache gc --max-size 2GB")]
    Gc {
        /// The size to keep; 0 empties the cache [default: $GRAPH_CACHE_SIZE, or 10GB]
        #[arg(long, value_name = "SIZE", value_parser = Store::parse_size)]
        max_size: Option<u64>,
    },
    /// Check every file against its digest, and remove those that are damaged
    #[command(after_help = "Example:\n  graph cache verify")]
    Verify,
}

pub(crate) fn main(args: &CacheArgs) -> Result<ExitCode, Failure> {
    let store = Store::open(Store::default_dir());
    let dir = store.dir().display();
    let unreadable =
        |error| Failure::Infrastructure(format!("cannot use the cache {dir}: {error}"));
    let limit = || {
        let cure = "unset it for the default";
        Store::size_limit().map_err(|error| Failure::usage(error.to_string(), cure))
    };
    let size = |bytes| ByteSize::b(bytes).display().si();
    let (text, json) = match args.command {
        CacheCommand::Stats => {
            let (limit, stats) = (limit()?, store.stats().map_err(unreadable)?);
            let (results, blobs, bytes) = (stats.results, stats.blobs, stats.bytes);
            let (used, allowed) = (size(bytes), size(limit));
            (
                format!(
                    "folder   {dir}\nresults  {results}\nblobs    {blobs}\nsize     {used} of {allowed}"
                ),
                json!({"folder": dir.to_string(), "results": results, "blobs": blobs, "bytes": bytes, "limit": limit}),
            )
        }
        CacheCommand::Gc { max_size } => {
            let done = store
                .gc(max_size.map_or_else(limit, Ok)?)
                .map_err(unreadable)?;
            let (freed, kept) = (size(done.removed_bytes), size(done.bytes));
            (format!("freed {freed}, kept {kept}"), json!(done))
        }
        CacheCommand::Verify => {
            let done = store.verify().map_err(unreadable)?;
            let damaged: Vec<_> = done
                .damaged
                .iter()
                .map(|path| path.to_string_lossy())
                .collect();
            let lines = damaged
                .iter()
                .map(|path| format!("damaged, and dropped: {path}\n"));
            let (lines, checked): (String, _) = (lines.collect(), done.checked);
            (
                format!("{lines}checked {checked}, damaged {}", damaged.len()),
                json!({"checked": checked, "damaged": damaged}),
            )
        }
    };
    writeln!(
        io::stdout(),
        "{}",
        if args.json { json.to_string() } else { text }
    )?;
    Ok(ExitCode::SUCCESS)
}
