//! Consoles: programs on a PTY, guests under QEMU, and a board on a serial line.

mod board;
pub(crate) mod cable;
mod echo;
mod ends;
mod images;
mod lanes;
mod matching;
mod qemu;
mod run_files;
mod serial;
mod targets;

use crate::project::{Project, Ran};
use serde_json::Value;

/// One run of the test `//:t`.
struct Run {
    project: Project,
    ran: Ran,
    log: String,
    results: Value,
}

/// Runs a test with this body, beside these files.
fn session_with(body: &str, files: &[(&str, &[u8])]) -> Run {
    // A mistake must not hang the suite.
    let limit = if body.contains("timeout \"") {
        ""
    } else {
        "timeout \"3m\""
    };
    let project = Project::new(&format!("test \"t\" {{\n{body}\n{limit}\n}}"));
    for (path, content) in files {
        project.write(path, content);
    }
    let ran = project.graph("test t");
    let left =
        |name| std::fs::read_to_string(project.path("graph-out/t").join(name)).unwrap_or_default();
    Run {
        log: left("console.log"),
        results: serde_json::from_str(&left("results.json")).unwrap_or_default(),
        project,
        ran,
    }
}

fn session(body: &str) -> Run {
    session_with(body, &[])
}

/// A session with a shell script on a PTY.
fn program(guest: &str, rest: &str) -> Run {
    session(&format!("pty \"sh\" \"-c\" {}\n{rest}", Value::from(guest)))
}

impl Run {
    #[track_caller]
    fn ends(mut self, code: i32, wanted: &[&str]) -> Self {
        self.ran = self.ran.exits(code);
        for text in wanted {
            self.ran = self.ran.says(text);
        }
        self
    }

    #[track_caller]
    fn passes(self) -> Self {
        self.ends(0, &[])
    }

    #[track_caller]
    fn fails_with(self, wanted: &[&str]) -> Self {
        self.ends(1, wanted)
    }

    /// Nothing ran.
    #[track_caller]
    fn refuses(self, wanted: &str) -> Self {
        self.ends(2, &[wanted])
    }

    fn recorded(&self, lane: &str, name: &str) -> Vec<String> {
        serde_json::from_value(self.results["lanes"][lane][name].clone()).unwrap()
    }
}
