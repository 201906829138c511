//! Which queries run again after an edit.

use crate::{Changes, Disk, Planner, Purpose, Selection};
use graph_cache::{BuildDatabase, Root};
use std::cell::RefCell;
use std::fs;
use std::sync::Arc;

thread_local! {
    static EXECUTED: RefCell<Vec<String>> = RefCell::default();
}

pub(crate) fn note_event(event: salsa::Event) {
    if let salsa::EventKind::WillExecute { database_key } = event.kind {
        let query = format!("{database_key:?}");
        let name = query.split('(').next().unwrap().to_owned();
        EXECUTED.with_borrow_mut(|executed| executed.push(name));
    }
}

struct Project {
    folder: tempfile::TempDir,
    planner: Planner,
}

impl Project {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let disk = Disk::new(Root::open(folder.path()).unwrap());
        let planner = Planner::new(Arc::new(disk), Default::default());
        let mut project = Self { folder, planner };
        project.write("graph.kdl", "");
        for name in ["a", "b"] {
            project.write(&format!("{name}/main.c"), "");
            project.write(&format!("targets/{name}.kdl"), &target(name, "cc"));
        }
        assert_eq!(project.plan(), [2, 2, 2]);
        project
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// How many globs were matched, lists of sources made, and requirements worked out.
    fn plan(&mut self) -> [usize; 3] {
        self.planner.refresh(&Changes::Anything);
        let database = BuildDatabase::default();
        let workspace = self.planner.open(&database).unwrap();
        let selection = Selection {
            purpose: Purpose::Any,
            ..Selection::default()
        };
        let plan = workspace.plan(&selection).unwrap();
        workspace.templates(&Vec::from_iter(plan.heads())).unwrap();
        let executed = EXECUTED.take();
        ["matching", "sources", "requirements"]
            .map(|query| executed.iter().filter(|it| *it == query).count())
    }
}

fn target(name: &str, program: &str) -> String {
    format!("build \"{name}\" {{ inputs \"{name}/*.c\"; run \"{program}\"; }}\n")
}

#[test]
fn an_edit_to_a_source_or_a_comment_runs_no_template_again() {
    let mut project = Project::new();
    project.write("a/main.c", "int main;");
    project.write(
        "targets/b.kdl",
        &format!("// The other.\n{}", target("b", "cc")),
    );
    assert_eq!(project.plan(), [0, 0, 0]);
}

#[test]
fn a_new_file_reaches_only_the_glob_of_its_folder() {
    let mut project = Project::new();
    project.write("a/notes.txt", "");
    assert_eq!(project.plan(), [1, 0, 0]);
    project.write("a/more.c", "");
    assert_eq!(project.plan(), [1, 1, 1]);
}

#[test]
fn a_new_command_keeps_its_globs_and_the_other_targets() {
    let mut project = Project::new();
    project.write("targets/a.kdl", &target("a", "clang"));
    assert_eq!(project.plan(), [0, 1, 1]);
}
