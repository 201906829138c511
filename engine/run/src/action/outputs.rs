//! One action's part of an output folder: made ready, captured or cleared.

use super::Action;
use crate::error::{Context, Halt};
use crate::receipt::Made;
use crate::removal::{clear_way, remove};
use graph_cache::store::{CaptureError, Captured, Search, capture_and_search};
use graph_plan::layout::{join, split};
use std::fs;
use std::path::Path;

impl Action {
    pub(crate) fn make_folders(&self) -> Result<(), Halt> {
        let nested = self
            .declared
            .iter()
            .map(|name| split(name).0)
            .filter(|folder| !folder.is_empty());
        let mut folders = [""]
            .into_iter()
            .chain(nested)
            .map(|folder| join(&self.out, folder));
        folders
            .try_for_each(fs::create_dir_all)
            .cannot(format_args!("create `{}`", self.out))
    }

    /// Removes what it wrote.
    pub(super) fn clear(&self) -> Result<(), Halt> {
        let own = if self.shares_folder {
            &self.declared[..]
        } else {
            &[String::new()][..]
        };
        let clear = |name: &String| {
            clear_way(Path::new(&self.out), split(name).0)?;
            remove(Path::new(&join(&self.out, name)))
        };
        own.iter()
            .try_for_each(clear)
            .cannot(format_args!("clear `{}`", self.out))
    }

    pub(crate) fn capture(&self, search: Search<'_>) -> Result<Captured, Halt> {
        let captured = capture_and_search(
            Path::new(&self.out),
            self.shares_folder.then_some(&self.declared),
            search,
        )
        .map_err(|error| capture_failure(&self.out, error))?;
        self.check_declared().map(|()| captured)
    }

    pub(crate) fn check_declared(&self) -> Result<(), Halt> {
        // A shared folder's outputs are looked for when they are captured.
        let mut names = self.declared.iter().filter(|_| !self.shares_folder);
        let is_absent = |name: &&String| fs::symlink_metadata(join(&self.out, name)).is_err();
        names
            .find(is_absent)
            .map_or(Ok(()), |name| Err(self.missing(name)))
    }

    pub(super) fn missing(&self, name: &str) -> Halt {
        capture_failure(&self.out, CaptureError::Missing(name.to_owned()))
    }

    pub(crate) fn made(&self, captured: &Captured) -> Vec<Made> {
        let outputs = captured.outputs.iter().zip(&captured.stamps);
        outputs
            .map(|(output, &stamp)| Made {
                path: join(&self.out, &output.path),
                content: output.content.clone(),
                stamp,
            })
            .collect()
    }
}

pub(crate) fn capture_failure(out: &str, error: CaptureError) -> Halt {
    match error {
        CaptureError::Missing(name) => {
            let path = join(out, &name);
            Halt::Failed(format!(
                "it ended well, but did not make its output `{path}`"
            ))
        }
        CaptureError::Io { .. } => Halt::Surroundings(error.to_string()),
        _ => Halt::Failed(error.to_string()),
    }
}
