//! From the paths in a depfile to the inputs that they stand for.
//!
//! A list that cannot be trusted to name every header is made to name every input.

use super::execute::Run;
use super::narrowing::extension;
use super::{Reads, depfile, output_names, private_copy};
use crate::error::{Context, Halt};
use crate::target::Input;
use graph_plan::layout::{OUT, beneath, join};
use memchr::memmem;
use rustc_hash::FxHashMap;
use std::fs;
use std::path::Path;

pub(super) const LARGEST_DEPFILE: u64 = 64 << 20;
const SOURCES: [&str; 6] = ["c", "cc", "cpp", "cxx", "C", "S"];

impl Run<'_, '_> {
    /// What its depfile lists, if it has one.
    pub(super) fn listed_reads(&self) -> Result<Option<Reads>, Halt> {
        let (opened, action) = (self.opened, self.action);
        let Some(name) = &opened.target.recipe.depfile else {
            return Ok(None);
        };
        let name = output_names(name, action.file.as_deref())?.concat();
        let listed = read_depfile(&join(&action.out, &name))?;
        let placed = private_copy::placed(self)?;
        let origins = placed.iter().map(|(from, to)| (&**to, &**from)).collect();

        // Every tool reads something.
        let (mut paths, mut is_partial) = (Vec::new(), listed.is_empty());
        for path in &listed {
            is_partial |= !self.trace(path, &origins, &mut paths);
        }
        // A compiler that is given several sources lists only the last one's headers.
        let is_left_out = |input: &Input| {
            SOURCES.contains(&extension(&input.path))
                && (input.passed || action.file.is_none())
                && !paths.contains(&input.path)
        };
        is_partial |= opened.shared.iter().any(is_left_out);
        if is_partial {
            paths.extend(opened.shared.iter().map(|input| input.path.clone()));
        }
        paths.sort_unstable();
        paths.dedup();
        let mut inputs = paths.iter().filter(|it| opened.input(action, it).is_some());
        let probes = is_partial || inputs.any(|path| asks_for_names(path));
        Ok(Some(Reads { paths, probes }))
    }

    /// Adds the files that a listed path stands for, and returns whether those are known. They are
    /// not for a file that the action wrote itself, or named from another folder after a `cd`.
    /// `origins` gives the input that `at=` put in each place.
    fn trace(
        &self,
        listed: &str,
        origins: &FxHashMap<&str, &str>,
        paths: &mut Vec<String>,
    ) -> bool {
        let (address, written) = (&self.round.address, self.folders.inside_cwd(listed));
        let input = |path: &str| self.opened.input(self.action, path);
        let path = address.relative(written);
        let (path, written) = match origins.get(&*path) {
            Some(&origin) => (origin.to_owned(), Path::new(origin)),
            None => (path, written),
        };
        if input(&path).is_some_and(|input| !input.is_bare_link) {
            paths.push(path);
            return true;
        }
        // It may be an input under another name.
        let real = written
            .canonicalize()
            .ok()
            .map(|real| address.relative(&real));
        let (exists, real) = (real.is_some(), real.filter(|real| input(real).is_some()));
        let is_undeclared_file =
            exists && beneath(OUT, &path).is_none() && !self.folders.is_temporary(written);
        let is_known = real.is_some() || is_undeclared_file;
        paths.extend(real);
        if is_undeclared_file {
            // After a symlink, `..` does not undo a name.
            paths.push(match listed.contains("../") {
                true => written.to_string_lossy().into_owned(),
                false => path,
            });
        }
        is_known
    }
}

fn read_depfile(path: &str) -> Result<Vec<String>, Halt> {
    let unreadable = |problem: String| Halt::Failed(format!("the depfile `{path}` {problem}"));
    let file = fs::metadata(path).cannot(format_args!("read `{path}`"))?;
    if file.len() > LARGEST_DEPFILE {
        let limit = LARGEST_DEPFILE >> 20;
        return Err(unreadable(format!(
            "is larger than the limit of {limit} MB"
        )));
    }
    let text =
        fs::read_to_string(path).map_err(|error| unreadable(format!("cannot be read: {error}")))?;
    depfile::prerequisites(&text)
        .map_err(|line| unreadable(format!("has no `target: files` on line {line}")))
}

/// Whether a source asks which other files exist.
fn asks_for_names(path: &str) -> bool {
    let text = fs::read(path).unwrap_or_default();
    ["__has_include", "__has_embed"]
        .iter()
        .any(|word| memmem::find(&text, word.as_bytes()).is_some())
}
