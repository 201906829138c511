//! Files that the sandbox kept from a Cargo test. It may have passed only for want of them, and
//! nobody has told `graph` what such a test reads.

use super::ResolvedTarget;
use crate::context::Context;
use graph_action::{ActionError, ActionSpec};
use graph_cache::Digest;
use graph_exec::{Access, Use, input_state};
use graph_kdl::Step;
use graph_plan::layout::join;
use graph_plan::{Glob, GlobList};
use std::fs;

impl ResolvedTarget<'_> {
    /// Fails if plain Cargo would have shown its tests more.
    pub(crate) fn check_saw_all(
        &self,
        context: &Context<'_>,
        spec: &ActionSpec,
        accesses: &[Access],
    ) -> Result<(), ActionError> {
        let hidden = accesses.iter().find_map(|access| match access {
            Access::Sought(path) => Some((path, self.hidden_at(context, spec, path)?)),
            _ => None,
        });
        let Some((path, file)) = hidden else {
            return Ok(());
        };
        let glob = match *path == file {
            true => Glob::escape(path),
            false => join(&Glob::escape(path), "**"),
        };
        Err(ActionError::Failed(format!(
            "it would have found `{file}`, which is not among its inputs: add `inputs {glob:?}`"
        )))
    }

    /// The first file that is hidden at a path, or from the listing of that folder.
    pub(super) fn hidden_at(
        &self,
        context: &Context<'_>,
        spec: &ActionSpec,
        path: &str,
    ) -> Option<String> {
        let (recipe, root) = (self.recipe(), &context.host.root);
        let is_cargo = |step: &Step| matches!(step, Step::Cargo(_));
        if !recipe.steps().iter().any(is_cargo) || !spec.policy.confined {
            return None;
        }
        let is_shown = |path: &str| input_state(&spec.inputs, path, Use::Look) != Digest::default();
        let is_left_out = |path: &str| {
            // Cargo marks its own `target/` with this.
            root.join(path).join("CACHEDIR.TAG").exists()
                || context.workspace.is_ignored(path)
                || GlobList::new(&recipe.excludes).is_ok_and(|it| it.covers(path))
        };
        let mut open = vec![path.to_owned()];
        while let Some(next) = open.pop() {
            let (is_shown, on_disk) = (is_shown(&next), root.join(&next));
            let Ok(found) = on_disk.symlink_metadata() else {
                continue;
            };
            if is_shown && (next != path || !found.is_dir()) || !is_shown && is_left_out(&next) {
                continue;
            } else if !found.is_dir() {
                return Some(next);
            }
            let entries = fs::read_dir(on_disk).into_iter().flatten().flatten();
            open.extend(entries.filter_map(|it| Some(join(&next, it.file_name().to_str()?))));
            open.sort_unstable_by(|a, b| b.cmp(a));
        }
        None
    }
}
