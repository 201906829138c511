//! `graph` as a recipe of make.

use crate::project::{GRAPH, Project, Ran};

#[test]
fn a_make_that_runs_nothing_gets_nothing_run() {
    let project = Project::new(r#"task "install" { sh "touch installed"; }"#);
    project.write("Makefile", "all:; +\"$$GRAPH\" run install\n");
    for (flags, installs) in [("-nj2", false), ("-j2", true)] {
        let mut make = project.program("make");
        Ran::from(make.env("GRAPH", GRAPH).arg(flags).output().unwrap()).exits(0);
        assert_eq!(project.path("installed").exists(), installs, "{flags}");
    }
}

#[test]
fn a_jobserver_that_is_out_of_reach_gets_a_warning() {
    let project = Project::new(r#"build "a" { sh "true"; }"#);
    for (arguments, warns) in [("build -B a", true), ("build -B -j1 a", false)] {
        let mut command = project.command(arguments);
        command.env("MAKEFLAGS", " -j2 --jobserver-auth=-2,-2");
        let ran = Ran::from(command.output().unwrap()).exits(0);
        assert_eq!(ran.stderr.contains("with `+`"), warns, "{}", ran.stderr);
    }
}
