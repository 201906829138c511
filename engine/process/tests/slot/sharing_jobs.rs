use std::time::{Duration, Instant};

use graph_process::{Cancel, Exit, JobSlots, Limits};

use crate::confining::access;
use crate::{Fixture, until};

/// Runs a confined make in one of `jobs` slots, while `others` more are taken.
fn make(makefile: &str, jobs: usize, others: usize) -> String {
    run("mkfifo meeting; make -s", makefile, jobs, others)
}

fn run(script: &str, makefile: &str, jobs: usize, others: usize) -> String {
    let (mut fixture, cancel) = (Fixture::new(), Cancel::new());
    let slots = JobSlots::new(Some(jobs)).unwrap();
    let _tokens: Vec<_> = (0..=others).map(|_| slots.acquire(&cancel)).collect();
    fixture.write("Makefile", makefile);
    let rules = fixture.confine(access(&[], &["."]));
    let mut command = fixture.shell(script);
    command
        .env
        .extend([("MAKEFLAGS".to_owned(), slots.make_flags())]);
    let deadline = Some(Instant::now() + Duration::from_secs(60));
    let limits = Limits {
        jobs: Some(&slots),
        deadline,
        ..until(&cancel)
    };
    let (exit, log) = fixture.run_within(&command, Some(&rules), limits);
    assert!(matches!(exit, Exit::Code(0)), "{exit:?}: {log}");
    log
}

#[test]
fn make_uses_a_free_slot() {
    // Neither recipe can end unless both run at once.
    let makefile = "all: a b\na:; echo met >meeting\nb:; read word <meeting; echo $$word\n";
    assert_eq!(make(makefile, 2, 0), "met\n");
}

#[test]
fn make_uses_no_slot_that_is_taken() {
    // `read -t 0` tells whether the pipe holds a token, and leaves it there.
    let makefile = "SHELL = bash
all: a b c
a b c:; +pipe=$${MAKEFLAGS##*=}; read -t 0 -u $${pipe%%,*} && echo free || echo taken";
    assert_eq!(make(makefile, 3, 2), "taken\n".repeat(3));
    assert_eq!(run("make -s a", makefile, 3, 1), "free\n");
}

#[test]
fn a_client_that_takes_only_a_path_finds_the_tokens() {
    // As ninja 1.13 does: it opens what the last `--jobserver-auth=` names, to read and to write.
    let script = "path=${MAKEFLAGS##*--jobserver-auth=fifo:}; path=${path%% *}
        tokens=$(head -c2 <$path); printf $tokens >$path; head -c2 <$path";
    assert_eq!(run(script, "", 3, 0), "++");
}
