//! What every tool is given to build.

use super::cases::Case;
use super::checkout::BuildTool;
use std::io;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Shape {
    /// Packages of ten 2 KB copies and one checksum of those
    Packages,
    /// The same, but only one package is asked for
    Corner,
    /// Each action copies the output of the one before
    Chain,
    /// One target for each file, all in one target file
    Flat,
    /// One checksum of as many files as the size says
    Wide,
    /// One package of four huge files
    Huge,
    /// The project in --c-project
    C,
}

pub(super) trait Work {
    /// Makes `root`, in a folder that exists.
    fn write_sources(&self, root: &Path) -> io::Result<()>;

    /// Their paths from the root.
    fn sources(&self) -> Vec<String>;

    /// Paths and their texts.
    fn manifests(&self, tool: BuildTool) -> Vec<(String, String)>;

    /// The package and name of the only target that is asked for.
    fn goal(&self) -> Option<&(String, String)>;

    /// Decides on a round's change, once for all tools.
    fn change(&mut self, case: Case, round: usize);

    /// Makes the edit of a source that was decided on last.
    fn write_edit(&self, root: &Path) -> io::Result<()>;

    /// What the tools must agree on, from one's folder of outputs.
    fn results(&self, outputs: &Path) -> io::Result<Vec<Vec<u8>>>;
}
