use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use graph_process::{Confinement, Exit, Rules, Sandbox, SystemFolders, landlock_is_enforced};

use crate::Fixture;

impl Fixture {
    /// The paths in `rules` start at the fixture's root.
    pub(crate) fn confine(&self, mut rules: Rules) -> Confinement {
        assert!(
            landlock_is_enforced(),
            "these tests need a kernel with Landlock"
        );
        let root = self.root.path();
        (rules.read.iter_mut().chain(&mut rules.write)).for_each(|path| *path = root.join(&*path));
        Sandbox::new(root, &SystemFolders::around(root))
            .unwrap()
            .confine(&rules)
            .unwrap()
    }

    #[track_caller]
    fn assert_denied(&mut self, script: &str, confinement: &Confinement) {
        let (exit, log) = self.run(&self.shell(script), Some(confinement));
        assert!(
            !matches!(exit, Exit::Code(0)) && log.contains("Permission denied"),
            "{script}: {log}"
        );
    }
}

pub(crate) fn access(read: &[&str], write: &[&str]) -> Rules {
    let paths = |names: &[&str]| names.iter().map(PathBuf::from).collect();
    Rules {
        read: paths(read),
        write: paths(write),
        ..Rules::default()
    }
}

#[test]
fn only_what_is_declared_can_be_read() {
    let mut fixture = Fixture::new();
    for name in ["file", "folder/deep/file", "target", "secret"] {
        fixture.write(name, "x");
    }
    symlink("target", fixture.root.path().join("link")).unwrap();
    let rules = fixture.confine(access(&["file", "folder", "link", "missing"], &[]));

    assert_eq!(
        fixture.output("cat file folder/deep/file link", Some(&rules)),
        "xxx"
    );
    assert!(
        fixture
            .output("ls; cat /etc/passwd /proc/self/stat", Some(&rules))
            .contains("secret")
    );
    fixture.assert_denied("cat secret", &rules);
    fixture.assert_denied("cat /proc/self/cwd/secret", &rules);
}

#[test]
fn only_outputs_and_the_temporary_folder_can_be_changed() {
    let mut fixture = Fixture::new();
    let input = fixture.write("input", "x");
    fixture.write("out/old", "");
    fixture.write("single", "");
    let rules = fixture.confine(access(&["input"], &["out", "single"]));

    let allowed = "echo >single; rm out/old; mkdir out/a; echo >$TMPDIR/t; ln $TMPDIR/t out/a/t";
    fixture.output(allowed, Some(&rules));
    for script in [
        "echo >input",
        "rm -f input",
        "echo >new",
        "mkdir $TMPDIR/../other",
    ] {
        fixture.assert_denied(script, &rules);
    }
    assert_eq!(fs::read_to_string(input).unwrap(), "x");
}

#[test]
fn a_program_starts_only_if_it_may_be_read() {
    let mut fixture = Fixture::new();
    fixture.output("cp /bin/uname uname", None);
    let rules = fixture.confine(Rules::default());
    fixture.assert_denied("./uname", &rules);
    let as_input = fixture.confine(access(&["uname"], &[]));
    assert_eq!(fixture.output("./uname", Some(&as_input)), "Linux\n");
}

#[test]
fn a_compiler_can_start_its_helpers() {
    let mut fixture = Fixture::new();
    fixture.write(
        "out/main.c",
        "#include <stdio.h>\nint main(void) { puts(\"hi\"); }",
    );
    let rules = fixture.confine(access(&[], &["out"]));
    assert_eq!(
        fixture.output("cc out/main.c -o out/main; out/main", Some(&rules)),
        "hi\n"
    );
}

#[test]
fn harmless_devices_work() {
    let mut fixture = Fixture::new();
    let rules = fixture.confine(Rules::default());
    let script =
        "echo a >/dev/stdout; echo b >/dev/stderr; head -c1 /dev/urandom >/dev/null; : <>/dev/ptmx";
    assert_eq!(fixture.output(script, Some(&rules)), "a\nb\n");
}

#[test]
fn tcp_needs_the_network() {
    let mut fixture = Fixture::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!(
        "bash -c ': </dev/tcp/127.0.0.1/{}'",
        listener.local_addr().unwrap().port()
    );
    let offline = fixture.confine(Rules::default());
    fixture.assert_denied(&script, &offline);
    let online = fixture.confine(Rules {
        network: true,
        ..Rules::default()
    });
    fixture.output(&script, Some(&online));
}
