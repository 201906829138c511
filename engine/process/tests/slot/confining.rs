use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use graph_process::{Confinement, Exit, Rules, Sandbox, SystemFolders, landlock_is_enforced};

use crate::Bench;

impl Bench {
    /// The paths in `rules` start at the bench's root.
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
    let mut bench = Bench::new();
    for name in ["file", "folder/deep/file", "target", "secret"] {
        bench.write(name, "x");
    }
    symlink("target", bench.root.path().join("link")).unwrap();
    let rules = bench.confine(access(&["file", "folder", "link", "missing"], &[]));

    assert_eq!(
        bench.output("cat file folder/deep/file link", Some(&rules)),
        "xxx"
    );
    assert!(
        bench
            .output("ls; cat /etc/passwd /proc/self/stat", Some(&rules))
            .contains("secret")
    );
    bench.assert_denied("cat secret", &rules);
    bench.assert_denied("cat /proc/self/cwd/secret", &rules);
}

#[test]
fn only_outputs_and_the_temporary_folder_can_be_changed() {
    let mut bench = Bench::new();
    let input = bench.write("input", "x");
    bench.write("out/old", "");
    bench.write("single", "");
    let rules = bench.confine(access(&["input"], &["out", "single"]));

    let allowed = "echo >single; rm out/old; mkdir out/a; echo >$TMPDIR/t; ln $TMPDIR/t out/a/t";
    bench.output(allowed, Some(&rules));
    for script in [
        "echo >input",
        "rm -f input",
        "echo >new",
        "mkdir $TMPDIR/../other",
    ] {
        bench.assert_denied(script, &rules);
    }
    assert_eq!(fs::read_to_string(input).unwrap(), "x");
}

#[test]
fn a_program_starts_only_if_it_may_be_read() {
    let mut bench = Bench::new();
    bench.output("cp /bin/uname uname", None);
    let rules = bench.confine(Rules::default());
    bench.assert_denied("./uname", &rules);
    let as_input = bench.confine(access(&["uname"], &[]));
    assert_eq!(bench.output("./uname", Some(&as_input)), "Linux\n");
}

#[test]
fn a_compiler_can_start_its_helpers() {
    let mut bench = Bench::new();
    bench.write(
        "out/main.c",
        "#include <stdio.h>\nint main(void) { puts(\"hi\"); }",
    );
    let rules = bench.confine(access(&[], &["out"]));
    assert_eq!(
        bench.output("cc out/main.c -o out/main; out/main", Some(&rules)),
        "hi\n"
    );
}

#[test]
fn harmless_devices_work() {
    let mut bench = Bench::new();
    let rules = bench.confine(Rules::default());
    let script =
        "echo a >/dev/stdout; echo b >/dev/stderr; head -c1 /dev/urandom >/dev/null; : <>/dev/ptmx";
    assert_eq!(bench.output(script, Some(&rules)), "a\nb\n");
}

#[test]
fn tcp_needs_the_network() {
    let mut bench = Bench::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!(
        "bash -c ': </dev/tcp/127.0.0.1/{}'",
        listener.local_addr().unwrap().port()
    );
    let offline = bench.confine(Rules::default());
    bench.assert_denied(&script, &offline);
    let online = bench.confine(Rules {
        network: true,
        ..Rules::default()
    });
    bench.output(&script, Some(&online));
}
