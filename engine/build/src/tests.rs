//! The schedule and the lookup, with an executor that starts nothing.

use crate::build::{Services, build_with};
use crate::{Cancel, Outcome, Request, Status};
use graph_action::{ActionError, Program};
use graph_cache::Root;
use graph_cache::store::Store;
use graph_exec::{Access, ActionResult, Base, Executor, Job, Use, Used, Worker};
use graph_kdl::Overrides;
use graph_plan::{Changes, Disk, Planner};
use parking_lot::{Condvar, Mutex};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, mem};

/// Takes a script's words as orders: `fail`, `meet`, or a file to copy to the output.
struct Fake {
    folder: tempfile::TempDir,
    ran: Mutex<Vec<String>>,
    meeting: (Mutex<usize>, Condvar),
}

impl Executor for Fake {
    fn execute(&self, _: &mut Worker, job: &Job<'_>) -> ActionResult {
        let (root, out) = (self.folder.path().join("root"), &job.spec.outputs.folder);
        self.ran.lock().push(out.replace("graph-out/", ""));
        let Program::Script { text, .. } = &job.spec.commands[0].program else {
            panic!("only scripts are given")
        };
        let (mut used, mut made) = (Used::default(), String::new());
        for word in text.split(' ') {
            match word {
                "fail" => return ActionError::Failed("it was told to".into()).into(),
                "meet" => {
                    let mut arrived = self.meeting.0.lock();
                    *arrived += 1;
                    self.meeting.1.notify_all();
                    self.meeting.1.wait_while(&mut arrived, |it| *it < 2);
                }
                path => {
                    used.own
                        .push(Access::Path(Base::Work, path.into(), Use::Read));
                    made += &fs::read_to_string(root.join(path)).unwrap()[..1];
                }
            }
        }
        fs::create_dir_all(root.join(out)).unwrap();
        fs::write(root.join(out).join("o"), made).unwrap();
        ActionResult {
            outcome: Ok(()),
            duration: Some(Duration::ZERO),
            used,
            remote: None,
        }
    }
}

impl Fake {
    fn new(graph_kdl: &str) -> Self {
        let fake = Self {
            folder: tempfile::tempdir().unwrap(),
            ran: Mutex::default(),
            meeting: Default::default(),
        };
        fs::create_dir(fake.folder.path().join("root")).unwrap();
        fake.write("graph.kdl", graph_kdl)
            .write("x", "1")
            .write("y", "1");
        fake
    }

    fn write(&self, path: &str, text: &str) -> &Self {
        fs::write(self.folder.path().join("root").join(path), text).unwrap();
        self
    }

    fn build_as(&self, request: &Request) -> Outcome {
        let root = Root::open(&self.folder.path().join("root")).unwrap();
        let mut planner = Planner::new(Arc::new(Disk::new(root)), Overrides::new());
        let store = Arc::new(Store::open(self.folder.path().join("cache")));
        let services = Services {
            store,
            executor: Some(self),
        };
        build_with(
            &services,
            &mut planner,
            request,
            &Changes::Anything,
            &|_| {},
            &Cancel::new(),
        )
        .unwrap()
    }

    /// The targets that ran, in order.
    fn build(&self) -> Vec<String> {
        assert!(self.build_as(&Request::default()).is_ok());
        mem::take(&mut self.ran.lock())
    }
}

const CHAIN: &str = r#"
    build "last" { sh "{{:first/o}}"; }
    build "first" { inputs "x" "y"; sh "x"; }"#;

#[test]
fn only_what_was_used_is_in_a_key() {
    let fake = Fake::new(CHAIN);
    assert_eq!(fake.build(), ["first", "last"]);
    assert_eq!(fake.write("y", "2").build(), [""; 0]);
    assert_eq!(fake.write("x", "2").build(), ["first", "last"]);
}

#[test]
fn an_equal_output_spares_its_readers_and_an_earlier_state_runs_nothing() {
    let fake = Fake::new(CHAIN);
    fake.build();
    assert_eq!(fake.write("x", "12").build(), ["first"]);
    fake.write("x", "2").build();
    assert_eq!(fake.write("x", "1").build(), [""; 0]);
}

#[test]
fn independent_actions_run_at_once() {
    let fake = Fake::new(r#"build "a" { sh "meet"; }; build "b" { sh "meet"; }"#);
    let request = Request {
        jobs: Some(2),
        ..Request::default()
    };
    assert_eq!(fake.build_as(&request).executed(), 2);
}

#[test]
fn a_failure_skips_its_dependents_and_is_never_cached() {
    let fake = Fake::new(
        r#"build "bad" { sh "fail"; }
        build "after" { deps ":bad"; inputs "x"; sh "x"; }
        build "apart" { inputs "x"; sh "x"; }"#,
    );
    for apart in [Status::Built, Status::Cached] {
        let outcome = fake.build_as(&Request {
            keep_going: true,
            ..Request::default()
        });
        let status = |label| {
            outcome
                .targets
                .iter()
                .find(|it| it.label == label)
                .unwrap()
                .status
        };
        assert_eq!(
            ["//:bad", "//:after", "//:apart"].map(status),
            [Status::Failed, Status::Skipped, apart]
        );
    }
}
