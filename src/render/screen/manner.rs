//! What the user asked of the screen.

#[derive(Default)]
pub(crate) struct Manner {
    pub verbose: bool,
    /// Standard output is for a document.
    pub stdout_is_taken: bool,
    /// What follows the label in a command that repeats a failure.
    pub options: Option<Box<dyn Fn() -> String + Send + Sync>>,
    /// Those for a task.
    pub arguments: Vec<String>,
}
