//! Holding, choosing and managing boards on other hosts.

use super::super::{Running, pid};
use super::Hosts;
use rustix::process::{Signal, kill_process};

const POOL: &str = r#"
    resource a { host one; pools any; }
    resource b { host two; pools any; }
    resource c { pools any; }
"#;

#[test]
fn remote_users_local_users_and_hooks_share_one_lock_and_queue() {
    let hosts = Hosts::new(&["one"], "resource a { host one; }", "");
    hosts.project.write("../one/lab.kdl", "resource a");
    let hook = hosts.flock("one", "a").until("locked");
    let first = hosts.start("resources hold a -- cat").until("a is held by");
    let local = hosts.on("one", hosts.project.command("resources hold a -- cat"));
    let local = Running::new(local).until("1 ahead");
    let last = hosts.start("resources hold a -- cat").until("2 ahead");
    hook.exits(0);
    let first = first.until("holding a");
    let status = hosts.start("resources").exits(0);
    assert!(status.contains("a on one: in use"), "{status}");
    assert!(status.contains(&format!("pid {}) for", first.child.id())));
    (hosts.start("resources hold a --wait 0s -- true")).exits(3);
    first.exits(0);
    local.until("holding a").exits(0);
    last.until("holding a").exits(0);
}

#[test]
fn hooks_run_there_and_their_arguments_stay_text() {
    let lab_kdl = r##"
        resource a {
            host one
            reset sh -c #"printf '%s|' "$GRAPH_RESOURCE" "$@" > ~/reset"# sh "two words" "$(id); `id`" "'\"*\n"
            release sh -c "echo client >> ~/released"
        }
    "##;
    let hosts = Hosts::new(&["one"], lab_kdl, "");
    // What a login script prints is passed over.
    hosts.project.write("../one/.bashrc", "printf welcome");
    let inner = "graph resources hold a -- true";
    (hosts.start(&format!("resources hold a -- {inner}"))).exits(0);
    assert_eq!(
        hosts.project.read("../one/reset"),
        "a|two words|$(id); `id`|'\"*\n|"
    );
    let own = r#"resource a { release sh -c "echo host >> ~/released; false"; }"#;
    hosts.project.write("../one/lab.kdl", own);
    let said = hosts.start("resources hold a -- true").exits(0);
    assert!(said.contains("the `release` of a exited with 1"), "{said}");
    assert_eq!(
        hosts.project.read("../one/released"),
        "client\nclient\nhost\n"
    );
}

#[test]
fn a_pool_spans_hosts_and_gives_whichever_board_frees_first() {
    let hosts = Hosts::new(&["one", "two"], POOL, "");
    let all = ["a", "b", "c"].map(|it| hosts.start(&format!("resources hold {it} -- cat")));
    let [a, b, c] = all.map(|hold| hold.until("holding"));
    let one = hosts.start("resources hold any -- cat").until("waiting");
    b.exits(0);
    let one = one.until("holding b");
    let two = hosts
        .start("resources hold any any -- cat")
        .until("waiting");
    c.exits(0);
    one.exits(0);
    let held = two.until("holding").exits(0);
    assert!(
        held.contains("b and c") || held.contains("c and b"),
        "{held}"
    );
    a.exits(0);
}

#[test]
fn a_request_that_has_half_of_its_boards_gives_way_to_the_hold_that_it_waits_for() {
    let hosts = Hosts::new(&["one", "two"], POOL, "");
    // The test does not know which host is taken first.
    for (outer, inner) in [("a", "b"), ("b", "a")] {
        let script = format!("read go; graph resources hold {inner} -- true");
        let hold = hosts.start(&format!("resources hold {outer} -- sh -c '{script}'"));
        let hold = hold.until("holding");
        let both = hosts.start("resources hold a b -- true").until("waiting");
        hold.exits(0);
        both.exits(0);
    }
}

#[test]
fn a_broken_or_disabled_board_is_so_for_every_client() {
    let lab_kdl = r#"
        resource a { host one; pools any; attrs fw=1; reset "false"; }
        resource b { host two; pools any; attrs fw=2; }
    "#;
    let target = r#"test t { needs any { one-per fw; }; sh "true"; }"#;
    let hosts = Hosts::new(&["one", "two"], lab_kdl, target);
    let busy = hosts.flock("two", "b").until("locked");
    let hold = hosts.start("resources hold any -- true");
    let hold = hold.until("a is set aside");
    busy.exits(0);
    hold.until("holding b").exits(0);
    assert!(hosts.start("test").exits(3).contains("a: set aside"));

    (hosts.start("resources disable b --reason smoke")).exits(0);
    hosts.project.write("../two/lab.kdl", "resource b");
    let local = hosts.on("two", hosts.project.command("resources hold b -- true"));
    assert!(Running::new(local).exits(3).contains("smoke"));
    hosts.start("resources enable b").exits(0);
    hosts.start("resources hold b -- true").exits(0);
}

#[test]
fn an_unreachable_host_is_passed_over_or_named_with_the_cause() {
    let lab_kdl = r#"
        resource a { host one; pools any; }
        resource b { host two graph="no such/graph"; pools any; }
    "#;
    let hosts = Hosts::new(&["one", "two"], lab_kdl, "");
    (hosts.start("resources hold any -- true").until("holding a")).exits(0);
    let said = hosts.start("resources hold b -- true").exits(3);
    assert!(said.contains("b: cannot reach two: "), "{said}");
    assert!(said.contains("with `graph=`"), "{said}");

    hosts.project.write("../keys/known", "");
    let said = hosts.start("resources hold a -- true").exits(3);
    assert!(said.contains("Host key verification failed"), "{said}");
    let status = hosts.start("resources").exits(0);
    assert!(status.contains("a on one: cannot reach one"), "{status}");
}

#[test]
fn a_killed_client_frees_the_board_and_a_killed_host_stops_the_client() {
    let lab_kdl = r#"
        resource a {
            host one timeout="1h"
            reset sh -c "echo $PPID > ~/supervisor"
            release sh -c "echo >> ~/released"
        }
    "#;
    let hosts = Hosts::new(&["one"], lab_kdl, "");
    let killed = hosts.start("resources hold a -- cat").until("holding");
    killed.signal(Signal::KILL);
    let next = hosts.start("resources hold a -- cat").until("holding");
    assert_eq!(hosts.project.read("../one/released"), "\n");

    kill_process(pid(&hosts.project.read("../one/supervisor")), Signal::KILL).unwrap();
    // Its command succeeds, perhaps before the news comes.
    assert!(next.exits(3).contains("the hold on a has ended: lost one"));
    hosts.flock("one", "a").until("locked");
    assert_eq!(hosts.project.read("../one/released"), "\n\n");
}
