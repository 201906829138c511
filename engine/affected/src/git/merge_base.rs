//! The commit to compare with, or how to get it.

use super::{Repository, failed, run};
use graph_kdl::{Diagnostic, Span};
use graph_plan::PlanError;

impl Repository {
    pub(crate) fn merge_base(&self, since: &str) -> Result<String, PlanError> {
        match run(&mut self.git(&["merge-base", "--end-of-options", since, "HEAD"])) {
            Ok(commit) => Ok(commit.trim().into()),
            Err(complaint) => Err(self.explain_missing_base(since, &complaint)),
        }
    }

    fn has_commit(&self, name: &str) -> bool {
        // Without the suffix, `--verify` accepts any full hash, whether or not git has it.
        let name = &format!("{name}^{{commit}}");
        run(&mut self.git(&["rev-parse", "--verify", "--end-of-options", name])).is_ok()
    }

    fn explain_missing_base(&self, since: &str, complaint: &str) -> PlanError {
        let refuse = |message: &str, help: &str| {
            Diagnostic::new(message, &Span::default()).help(help).into()
        };
        let (is_known, unknown) = (
            self.has_commit(since),
            format!("git does not know `{since}`"),
        );
        if !self.has_commit("HEAD") {
            refuse(
                "this branch has no commit yet",
                "make one, to have something to compare with",
            )
        } else if let Some((base, _)) = since.split_once("..") {
            refuse(
                &format!("`{since}` is a range, and `--since` takes one commit"),
                &format!("write `--since {base}`, which compares with the merge base"),
            )
        } else if !is_known && self.has_commit(&format!("origin/{since}")) {
            let fetch = format!("`git fetch origin {since}:{since}`");
            refuse(
                &unknown,
                &format!("use `--since origin/{since}`, or make the branch with {fetch}"),
            )
        } else if self.is_shallow {
            let fetch = match is_known || since.starts_with("HEAD") {
                true => "`git fetch --unshallow origin`".to_owned(),
                false => how_to_fetch("git fetch --unshallow", since),
            };
            PlanError::Infrastructure(format!(
                "this shallow clone lacks the merge base of `{since}` and HEAD: get it with \
                 {fetch} (on GitHub, give actions/checkout `fetch-depth: 0`)"
            ))
        } else if !is_known {
            let fetch = how_to_fetch("git fetch", since);
            refuse(&unknown, &format!("check the name, or get it with {fetch}"))
        } else if complaint.is_empty() {
            refuse(
                &format!("`{since}` and HEAD have no commit in common"),
                "name the branch that this one started from, after `git fetch`",
            )
        } else {
            failed(complaint)
        }
    }
}

fn how_to_fetch(fetch: &str, since: &str) -> String {
    let branch = since.strip_prefix("origin/").unwrap_or(since);
    match branch.len() >= 40 && branch.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        true => format!("`{fetch} origin {branch}`"),
        false => format!(
            "`{fetch} origin {branch}:refs/remotes/origin/{branch}`, and use `--since origin/{branch}`"
        ),
    }
}
