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
