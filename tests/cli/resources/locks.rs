//! Exclusion and order.

use super::{Running, lab};
use crate::project::Project;
use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

const TWO: &str = r#"resource "a" { paths "yard"; }; resource "b" { paths "yard"; }"#;
/// Fails if another runs at the same time. Goes on only once the test has made `yard/go`.
const ALONE: &str =
    r#"sh "mkdir yard/taken; until [ -e yard/go ]; do sleep 0.01; done; rmdir yard/taken""#;

/// Lets the first of several [`ALONE`] targets go on when all the others have said that they wait.
fn takes_turns(project: &Project, mut build: Running, targets: usize) {
    let mut waiting = BTreeSet::new();
    while waiting.len() < targets - 1 {
        let line = build.next_line().expect("the others wait for the first");
        let label = line.split([' ', ',']).find(|word| word.starts_with("//:t"));
        waiting.extend(
            label
                .filter(|_| line.contains("is held by"))
                .map(|it| it[..5].to_owned()),
        );
    }
    project.write("yard/go", "");
    build.exits(0);
}

#[test]
fn graph_and_the_flock_command_exclude_each_other() {
    let project = lab(r#"resource "a"; resource "licence" slots=3"#, "");
    for name in ["a", "licence"] {
        let mut flock = project.program("flock");
        flock.arg(project.lock_path(&format!("{name}.lock")));
        flock.args(["sh", "-c", "echo locked; cat"]);
        let flock = Running::new(flock).until("locked");
        let waiter = project.ask_for(name).until(&format!("{name} is held by "));
        flock.exits(0);
        let holder = waiter.until("holding");
        assert!(!project.is_free(name));
        holder.exits(0);
        assert!(project.is_free(name));
    }
}

#[test]
fn a_counted_resource_has_just_so_many_holders() {
    let project = lab(r#"resource "licence" slots=2"#, "");
    let [first, _second] = [(); 2].map(|()| project.ask_for("licence").until("holding"));
    let third = project.ask_for("licence").until("waiting");
    first.exits(0);
    let _third = third.until("holding");
    project
        .graph("resources hold licence --wait 0s -- true")
        .exits(3);
}

#[test]
fn targets_that_need_two_boards_in_opposite_orders_take_turns() {
    let orders = ["a b", "b a"].iter().cycle().take(6).enumerate();
    let tests = orders.map(|(it, order)| format!("test t{it} {{ needs {order}; {ALONE}; }}\n"));
    let project = lab(TWO, &String::from_iter(tests));
    takes_turns(&project, project.start("test -j6"), 6);
}

#[test]
fn more_actions_than_may_queue_at_once_all_get_their_turn() {
    let body = r#"sh "mkdir yard/taken; rmdir yard/taken""#;
    let project = lab(
        TWO,
        &format!(r#"test t {{ each "in/*"; needs a; {body}; }}"#),
    );
    (0..24).for_each(|file| _ = project.write(format!("in/{file}"), ""));
    assert_eq!(project.graph("test --json").exits(0).executed(), 24);
}

#[test]
fn short_jobs_do_not_overtake_one_that_waits_for_two_boards() {
    let project = lab(TWO, "");
    let busy = project.flock("b");
    let both = project.ask_for("a b").until("waiting");
    assert!(project.is_free("a"), "all or none");
    let short = project.ask_for("a").until("1 ahead in the queue");
    drop(busy);
    both.until("holding a and b").exits(0);
    short.until("holding a").exits(0);
}

#[test]
fn waiters_are_served_in_order_and_a_dead_one_blocks_nobody() {
    let project = lab(TWO, "");
    let busy = project.flock("a");
    let wait = |it| {
        project.start(&format!(
            "resources hold a -- sh -c 'echo {it} >> yard/order'"
        ))
    };
    let mut waiters: Vec<_> = (0..6).map(|it| wait(it).until("waiting")).collect();
    for dead in [3, 0] {
        let mut dead = waiters.remove(dead);
        dead.child.kill().unwrap();
        // Its supervisor has gone once their output ends.
        while dead.next_line().is_some() {}
    }
    drop(busy);
    waiters.into_iter().for_each(|waiter| _ = waiter.exits(0));
    assert_eq!(project.read("yard/order"), "1\n2\n4\n5\n");
}

#[test]
fn a_waiting_target_names_the_holder_takes_no_job_slot_and_gives_up() {
    let targets = r#"
        test patient { needs a; sh "true"; }
        test hasty { needs a wait="50ms"; sh "true"; }
        test other { sh "echo ran-$((1 + 1))"; }
    "#;
    let project = lab(TWO, targets);
    let holder = project.ask_for("a").until("holding");
    let who = format!("pid {}) for ", holder.child.id());
    project
        .graph("test hasty")
        .exits(3)
        .says("gave up after 50ms")
        .says(&who);
    let mut build = project.start("test -j1 -v patient other");
    while !(build.seen.contains("ran-2") && build.seen.contains(&who)) {
        build.next_line().unwrap();
    }
    holder.exits(0);
    build.exits(0);
}

#[test]
fn a_build_that_has_failed_waits_no_longer() {
    let targets = r#"
        build waits { needs a; sh "true"; }
        build fails { needs b; sh "until [ -e yard/go ]; do sleep 0.01; done; false"; }
    "#;
    let project = lab(TWO, targets);
    let _busy = project.flock("a");
    let build = project.start("build //...").until("is held by");
    project.write("yard/go", "");
    build.exits(1);
}

#[test]
fn a_cached_result_takes_no_resource() {
    let targets = r#"
        build image { needs a wait="0s"; sh "true"; }
        test cached { needs a wait="0s"; cache #true; sh "true"; }
        test always { needs a wait="0s"; sh "true"; }
    "#;
    let project = lab(TWO, targets);
    for label in ["image", "cached", "always"] {
        assert_eq!(project.build(label), 1);
    }
    project.graph("clean").exits(0);
    let _busy = project.flock("a");
    assert_eq!(project.build("image cached"), 0);
    project.graph("test always").exits(3);
    project.write("../lab.kdl", "");
    assert_eq!(project.build("image cached"), 0);
    project
        .graph("test always")
        .exits(3)
        .says("this host has no resource `a`");
}

#[test]
fn users_share_locks_queue_and_history_whatever_their_umask() {
    let project = lab(TWO, "");
    drop(project.flock("a"));
    let lock = project.lock_path("a.lock");
    fs::set_permissions(&lock, Permissions::from_mode(0o444)).unwrap();
    let inode = fs::metadata(&lock).unwrap().ino();
    let mut private = project.program("sh");
    private.args([
        "-c",
        "umask 077; exec \"$0\" resources hold a b -- cat",
        super::GRAPH,
    ]);
    let first = Running::new(private).until("holding");
    let second = Running::new(project.as_another_user("resources hold a b -- cat"));
    let second = second.until(&format!("pid {})", first.child.id()));
    let third = project.ask_for("a").until("1 ahead");
    first.exits(0);
    second.until("holding").exits(0);
    third.until("holding").exits(0);
    assert_eq!(
        project.graph("resources --json").json()["resources"][0]["runs"],
        3
    );
    assert_eq!(fs::metadata(&lock).unwrap().ino(), inode);
}

#[test]
fn a_symlink_in_the_lock_folder_is_never_followed() {
    let project = lab(TWO, "");
    project.write("precious", "kept");
    symlink(project.path("absent"), project.lock_path("a.lock")).unwrap();
    symlink(project.path("precious"), project.lock_path("b.holder")).unwrap();
    project
        .graph("resources hold a -- true")
        .exits(3)
        .says("a.lock: it is a symlink");
    project.graph("resources hold b -- true").exits(0);
    assert!(!project.path("absent").exists());
    assert_eq!(project.read("precious"), "kept");
}

#[test]
fn damaged_shared_files_do_no_harm() {
    let project = lab(TWO, "");
    project.graph("resources hold a -- true").exits(0);
    for name in [
        "queue/index",
        "a.history",
        "a.held",
        "queue/1.ticket",
        "queue/1.pipe",
        "draft",
    ] {
        fs::write(project.lock_path("graph-v1").join(name), b"{\xff").unwrap();
    }
    project.graph("resources hold a --wait 0s -- true").exits(0);
    assert_eq!(
        project.graph("resources --json").json()["resources"][0]["runs"],
        1
    );
}

fn three_that_need_a() -> String {
    format!("test \"t{{{{n}}}}\" {{ matrix {{ n 1 2 3; }}; needs a; {ALONE}; }}")
}

#[test]
fn a_job_whose_hook_holds_the_board_goes_ahead_and_another_job_waits() {
    let project = lab(TWO, &three_that_need_a());
    let _hook = project.flock("a");
    fs::write(project.lock_path("a.holder"), "77 runner one 4711 2\n").unwrap();
    let job = |attempt, arguments| {
        let mut command = project.command(arguments);
        command
            .env("RUNNER_NAME", "runner one")
            .env("GITHUB_RUN_ID", "4711");
        command.env("GITHUB_RUN_ATTEMPT", attempt);
        Running::new(command)
    };
    let _other =
        job("3", "resources hold a -- true").until("held by the CI job `runner one 4711 2`");
    takes_turns(&project, job("2", "test -j3"), 3);
    assert!(project.read("../locks/a.holder").starts_with("77 runner"));
}

#[test]
fn a_stale_holder_line_lends_nothing() {
    let project = lab(TWO, "");
    fs::write(project.lock_path("a.holder"), "77 r 1 1\n").unwrap();
    let job = || {
        let mut command = project.command("resources hold a -- cat");
        command.envs([
            ("RUNNER_NAME", "r"),
            ("GITHUB_RUN_ID", "1"),
            ("GITHUB_RUN_ATTEMPT", "1"),
        ]);
        Running::new(command)
    };
    let _first = job().until("holding");
    assert!(!project.is_free("a"));
    job().until("waiting");
}

#[test]
fn inside_a_hold_targets_take_turns_and_go_before_those_who_wait_for_it() {
    let targets = format!(
        "{}\ntest other {{ needs b; sh \"true\"; }}",
        three_that_need_a()
    );
    let project = lab(TWO, &targets);
    let script = format!("read go; {} test -j4", super::GRAPH);
    let mut hold = project
        .start(&format!("resources hold a -- sh -c '{script}'"))
        .until("holding");
    let both = project.ask_for("a b").until("waiting");
    drop(hold.child.stdin.take());
    takes_turns(&project, hold, 3);
    both.until("holding").exits(0);
}

#[test]
fn a_hold_that_has_ended_lends_nothing() {
    let project = lab(TWO, "");
    let lent = project
        .graph("resources hold a -- printenv GRAPH_HELD")
        .exits(0)
        .stdout;
    let _holder = project.ask_for("a").until("holding");
    let mut late = project.command("resources hold a --wait 0s -- true");
    late.env("GRAPH_HELD", lent.trim());
    Running::new(late).exits(3);
}
