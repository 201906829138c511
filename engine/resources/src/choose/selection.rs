//! The result of a stage that removes boards.

use graph_kdl::resources::Resource;

/// What a stage kept, and what it removed with the reason.
#[derive(Clone, Debug, Default)]
pub struct Shortlist<'a> {
    pub kept: Vec<&'a Resource>,
    pub removed: Vec<(&'a Resource, String)>,
}

impl<'a> From<Vec<&'a Resource>> for Shortlist<'a> {
    fn from(kept: Vec<&'a Resource>) -> Self {
        let removed = Vec::new();
        Self { kept, removed }
    }
}

impl Shortlist<'_> {
    pub(super) fn remove(&mut self, reason: impl Fn(&Resource) -> Option<String>) {
        for board in std::mem::take(&mut self.kept) {
            match reason(board) {
                Some(reason) => self.removed.push((board, reason)),
                None => self.kept.push(board),
            }
        }
    }
}

/// A new, indented line for each board that was removed.
impl std::fmt::Display for Shortlist<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (self.removed.iter()).try_for_each(|(board, why)| write!(f, "\n  {}: {why}", board.name))
    }
}
