//! The lock folder is emptied or removed during a hold, as by a cleaner of `/tmp`.

use super::{Running, lab, pid};
use crate::project::{GRAPH, Project};
use crate::waiting::eventually;
use rustix::process::{Pid, Signal, kill_process};
use std::fs;
use std::os::unix::fs::MetadataExt;

const LAB: &str = r#"resource "a"; resource "licence" slots=2"#;
const CLEANERS: [&str; 3] = [
    "find ../locks -type f -delete",
    "rm -rf ../locks/*",
    "mv ../locks ../gone",
];

fn clean(project: &Project, cleaner: &str) {
    // It may fail to remove a folder that is being filled again.
    (project.program("sh").args(["-c", cleaner]).output()).unwrap();
}

/// A hold that ends with its input, and its supervisor.
fn hold(project: &Project, name: &str) -> (Running, Pid) {
    let command = format!("resources hold {name} -- sh -c 'echo parent $PPID; cat'");
    let mut hold = project.start(&command);
    let parent = pid(&hold.after("parent "));
    (hold, parent)
}

#[test]
fn no_second_holder_gets_on_even_before_the_files_are_back() {
    for cleaner in CLEANERS {
        let project = lab(LAB, "");
        let holds = ["a", "licence", "licence"].map(|name| hold(&project, name));
        let signal = |signal| {
            holds
                .iter()
                .for_each(|it| kill_process(it.1, signal).unwrap())
        };
        signal(Signal::STOP);
        clean(&project, cleaner);
        let attempts = ["a", "licence"]
            .map(|name| project.graph(&format!("resources hold {name} --wait 0s -- true")));
        signal(Signal::CONT);
        attempts.into_iter().for_each(|it| _ = it.exits(3));

        // Now the hooks and `flock` are kept off again, and the holder is known.
        eventually("all are known", || {
            project.graph("resources").stdout.matches("held by").count() == 3
        });
        assert!(!project.is_free("a") && !project.is_free("licence"));
        holds.into_iter().for_each(|it| _ = it.0.exits(0));
        assert!(project.is_free("a") && project.is_free("licence"));
    }
}

#[test]
fn waiters_keep_their_order() {
    let project = lab(LAB, "");
    let (holder, _) = hold(&project, "a");
    let wait = |it| {
        project.start(&format!(
            "resources hold a -- sh -c 'echo {it} >> yard/order'"
        ))
    };
    let waiters: Vec<_> = (0..4).map(|it| wait(it).until("waiting")).collect();
    clean(&project, "rm -rf ../locks");
    holder.exits(0);
    waiters.into_iter().for_each(|waiter| _ = waiter.exits(0));
    assert_eq!(project.read("yard/order"), "0\n1\n2\n3\n");
}

#[test]
fn what_runs_inside_the_hold_does_not_wait_for_it() {
    let project = lab(LAB, "");
    let script = format!("rm -rf ../locks/*; {GRAPH} resources hold a -- true");
    (project.start(&format!("resources hold a -- sh -c '{script}'"))).exits(0);
}

#[test]
fn a_hook_keeps_the_board_but_not_from_its_own_job() {
    let project = lab(LAB, "");
    let job = ["RUNNER_NAME", "GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT"].map(|name| (name, "7"));
    let mut hook = project.program("flock");
    hook.arg(project.lock_path("a.lock")).envs(job);
    hook.args(["sh", "-c", "echo locked; cat"]);
    let hook = Running::new(hook).until("locked");
    clean(&project, "rm -rf ../locks");
    let other = project.ask_for("a").until("waiting");
    project.graph("resources hold a --wait 0s -- true").exits(3);
    drop(other);

    eventually("nobody waits", || {
        !project.graph("resources").stdout.contains("has waited")
    });
    let mut own = project.command("resources hold a --wait 0s -- true");
    own.envs(job);
    Running::new(own).exits(0);
    hook.exits(0);
}

#[test]
fn a_hook_keeps_the_board_after_its_lock_file_has_been_made_again() {
    for name in ["a", "licence"] {
        let project = lab(LAB, "");
        let ask = || project.graph(&format!("resources hold {name} --wait 0s -- true"));
        // The second finds the file in place, and notes that there is no older one.
        (0..2).for_each(|_| _ = ask().exits(0));
        let hook = project.flock(name);
        fs::remove_file(project.lock_path(&format!("{name}.lock"))).unwrap();
        assert!(project.is_free(name));
        (0..2).for_each(|_| _ = ask().exits(3).says("held by"));
        let waiter = project.ask_for(name).until("waiting");
        drop(hook);
        waiter.exits(0);
    }
}

#[test]
fn a_holder_stops_if_another_program_has_got_on() {
    let project = lab(LAB, "");
    let (holder, _) = hold(&project, "a");
    let _intruder = project.flock("new");
    fs::rename(project.lock_path("new.lock"), project.lock_path("a.lock")).unwrap();
    assert!(
        holder
            .exits(3)
            .contains("another program has locked a new one")
    );
}

#[test]
fn a_lock_on_a_file_that_was_deleted_is_not_taken_for_the_board() {
    let project = lab(LAB, "");
    let old = project.flock("a");
    let waiter = project.start("resources hold a -- test -e yard/freed");
    let waiter = waiter.until("waiting");
    // Replaced in one step, so that the board is never free.
    let new = project.flock("new");
    fs::rename(project.lock_path("new.lock"), project.lock_path("a.lock")).unwrap();
    drop(old);
    let inode = format!(":{} ", new.0.metadata().unwrap().ino());
    eventually("it waits for the new file", || {
        let locks = fs::read_to_string("/proc/locks").unwrap();
        locks
            .lines()
            .any(|it| it.contains("->") && it.contains(&inode))
    });
    project.write("yard/freed", "");
    drop(new);
    waiter.exits(0);
}
