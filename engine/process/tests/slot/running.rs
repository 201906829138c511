use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::thread;

use graph_process::{Exit, ProcessSpec};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use crate::Fixture;

#[test]
fn both_streams_reach_the_log_in_order() {
    let mut fixture = Fixture::new();
    let (exit, log) = fixture.run(
        &fixture.shell("echo a; echo b >&2; cat; echo c; exit 3"),
        None,
    );
    assert!(matches!(exit, Exit::Code(3)));
    assert_eq!(log, "a\nb\nc\n");
    assert_eq!(
        fixture.output("head -c 3000000 /dev/zero", None).len(),
        3_000_000
    );
}

#[test]
fn streams_can_be_files() {
    let mut fixture = Fixture::new();
    let output = fixture.write("output", "");
    let command = ProcessSpec {
        stdin: Some(fixture.write("input", "text")),
        stdout: Some(output.clone()),
        ..fixture.shell("cat; echo note >&2")
    };
    assert_eq!(fixture.run(&command, None).1, "note\n");
    assert_eq!(fs::read_to_string(output).unwrap(), "text");
}

#[test]
fn signals_and_descriptors_are_not_inherited() {
    let mut fixture = Fixture::new();
    // Rust programs ignore SIGPIPE, and a shell could not undo that.
    let (exit, _) = fixture.run(&fixture.shell("kill -PIPE $$"), None);
    assert!(matches!(exit, Exit::Signal(libc::SIGPIPE)), "{exit:?}");

    let inheritable = rustix::io::dup(File::open("/dev/null").unwrap()).unwrap();
    fixture.output(
        &format!("test ! -e /proc/$$/fd/{}", inheritable.as_raw_fd()),
        None,
    );
}

#[test]
fn what_cannot_start_says_why() {
    let mut fixture = Fixture::new();
    let missing = ProcessSpec {
        program: "/missing".into(),
        ..fixture.shell("")
    };
    let with_nul = fixture.shell("\0");
    let too_long = fixture.shell(&"x".repeat(4 << 20));
    for (command, kind) in [
        (missing, ErrorKind::NotFound),
        (with_nul, ErrorKind::InvalidInput),
        (too_long, ErrorKind::ArgumentListTooLong),
    ] {
        let (exit, _) = fixture.run(&command, None);
        assert!(
            matches!(&exit, Exit::NotStarted(error) if error.kind() == kind),
            "{exit:?}"
        );
    }
}

#[test]
fn a_program_just_written_starts_while_other_threads_spawn() {
    let write_and_run = || {
        let mut fixture = Fixture::new();
        for round in 0..50 {
            let program = fixture.root.path().join(round.to_string());
            let file = File::options()
                .write(true)
                .create_new(true)
                .mode(0o755)
                .open(&program);
            file.unwrap().write_all(b"#!/bin/sh\nexit 7\n").unwrap();
            let (exit, _) = fixture.run(
                &ProcessSpec {
                    program,
                    ..fixture.shell("")
                },
                None,
            );
            assert!(matches!(exit, Exit::Code(7)), "{exit:?}");
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(write_and_run))));
}

#[test]
fn reset_empties_the_temporary_folder_whatever_was_done_to_it() {
    // For this thread, so that permissions bind root too.
    let mut sets = capabilities(None).unwrap();
    sets.effective = CapabilitySet::empty();
    set_capabilities(None, sets).unwrap();

    let mut fixture = Fixture::new();
    let kept = fixture.write("kept/file", "");
    for script in [
        "cd $TMPDIR; mkdir -p a/b; touch a/b/c; ln -s $OLDPWD/kept a/link; chmod 0 a/b a",
        "chmod 0 $TMPDIR",
        "rmdir $TMPDIR",
    ] {
        fixture.output(script, None);
        fixture.slot.reset().unwrap();
        assert_eq!(
            fs::read_dir(fixture.slot.temp_dir()).unwrap().count(),
            0,
            "{script}"
        );
    }
    assert!(kept.exists());
}
