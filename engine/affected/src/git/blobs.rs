//! The content of files at the base.

use super::Repository;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Stdio};

/// Reads blobs through one `git cat-file`.
pub(crate) struct Blobs {
    git: Child,
    answers: BufReader<ChildStdout>,
}

impl Blobs {
    pub(crate) fn start(repository: &Repository) -> io::Result<Self> {
        let mut git = repository
            .git(&["cat-file", "--batch"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let answers = BufReader::new(git.stdout.take().expect("it was piped"));
        Ok(Self { git, answers })
    }

    pub(crate) fn read(&mut self, id: &str) -> io::Result<Vec<u8>> {
        writeln!(self.git.stdin.as_mut().expect("it was piped"), "{id}")?;
        let mut header = String::new();
        self.answers.read_line(&mut header)?;
        let size: Option<usize> = header
            .split_whitespace()
            .nth(2)
            .and_then(|size| size.parse().ok());
        let size = size.ok_or_else(|| {
            io::Error::other(format!(
                "git lacks its object {id}: try `git fetch --refetch`"
            ))
        })?;
        let mut blob = vec![0; size + "\n".len()];
        self.answers.read_exact(&mut blob)?;
        blob.pop();
        Ok(blob)
    }
}

impl Drop for Blobs {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        _ = self.git.wait();
    }
}
