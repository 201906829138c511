//! ostool's run files, for QEMU and for a board under U-Boot.

mod follow;
mod keys;
mod needs;
mod parse;
mod run_file;
mod variables;

pub use needs::{ConfigNeeds, config_needs, run_file_warnings};
pub(crate) use run_file::RunFile;
