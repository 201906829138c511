use std::process;
use std::time::{Duration, Instant};

use graph_process::{Cancel, Exit, Limits};

use crate::{Fixture, exists, until};

/// Prints the id of a process that has left its parent, session, environment and pipe.
const DAEMON: &str = "echo $(env -i setsid /bin/sh -c 'echo $$; exec sleep 600 >&- 2>&-' &)";

/// Runs a script, and cancels it at its first output.
fn cancel_once_started(script: &str) -> (Exit, String) {
    let (mut fixture, cancel, mut log) = (Fixture::new(), Cancel::new(), String::new());
    let exit = fixture
        .slot
        .run(&fixture.shell(script), None, until(&cancel), &mut |bytes| {
            log.push_str(str::from_utf8(bytes).unwrap());
            cancel.cancel();
        });
    (exit.unwrap(), log)
}

#[test]
fn what_a_command_leaves_behind_is_ended() {
    let nested = "echo $( (sleep 600 >&- & echo $!; exec >&-; wait) &)";
    let pids = Fixture::new().output(&format!("sleep 600 & echo $!; {nested}; {DAEMON}"), None);
    assert_eq!(pids.lines().map(exists).collect::<Vec<_>>(), [false; 3]);
}

#[test]
fn other_slots_and_other_children_are_left_alone() {
    let mut plain = process::Command::new("setsid")
        .args(["sleep", "600"])
        .spawn()
        .unwrap();
    let (mut fixture, cancel, mut daemon) = (Fixture::new(), Cancel::new(), String::new());
    let command = fixture.shell(&format!("{DAEMON}; exec sleep 600"));
    let mut outlived_neighbour = false;
    let mut run_neighbour = |bytes: &[u8]| {
        daemon.push_str(str::from_utf8(bytes).unwrap());
        Fixture::new().output(DAEMON, None);
        outlived_neighbour = exists(&daemon);
        cancel.cancel();
    };
    fixture
        .slot
        .run(&command, None, until(&cancel), &mut run_neighbour)
        .unwrap();
    let plain_status = plain.try_wait().unwrap();
    plain.kill().unwrap();
    plain.wait().unwrap();

    assert!(outlived_neighbour && !exists(&daemon));
    assert_eq!(plain_status, None);
}

#[test]
fn an_orphan_that_exits_is_reaped_while_the_command_runs() {
    let mut fixture = Fixture::new();
    let command = fixture.shell("pid=$(true & echo $!); while kill -0 $pid; do sleep 0.01; done");
    let cancel = Cancel::new();
    let deadline = Some(Instant::now() + Duration::from_secs(60));
    let (exit, _) = fixture.run_within(
        &command,
        None,
        Limits {
            deadline,
            ..until(&cancel)
        },
    );
    assert!(matches!(exit, Exit::Code(0)), "{exit:?}");
}

#[test]
fn a_cancelled_command_has_its_last_words() {
    let (exit, log) =
        cancel_once_started("trap 'echo bye; exit' TERM; echo hello; while :; do :; done");
    assert!(matches!(exit, Exit::Cancelled));
    assert_eq!(log, "hello\nbye\n");
}

#[test]
fn a_command_that_ignores_sigterm_is_killed() {
    let (exit, pid) = cancel_once_started("trap '' TERM; sleep 600 & echo $!; wait");
    assert!(matches!(exit, Exit::Cancelled));
    assert!(!exists(&pid));
}

#[test]
fn silence_and_floods_both_time_out() {
    let (mut fixture, cancel) = (Fixture::new(), Cancel::new());
    for script in ["sleep 600", "cat /dev/zero"] {
        let deadline = Some(Instant::now() + Duration::from_millis(100));
        let limits = Limits {
            deadline,
            ..until(&cancel)
        };
        let exit = fixture
            .slot
            .run(&fixture.shell(script), None, limits, &mut |_| {});
        assert!(matches!(exit, Ok(Exit::TimedOut)), "{script}: {exit:?}");
    }
}
