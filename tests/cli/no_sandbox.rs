//! A `sandbox #false` target may read and change anything.

use crate::project::{Project, Ran};

#[test]
fn a_dependent_gets_the_source_that_it_has_just_written() {
    let project = Project::new(
        r#"build "gen" { sandbox #false; sh "cmp -s from made || cp from made"; }
        build "user" { deps ":gen"; inputs "made"; sh "cp made {{out}}"; }"#,
    );
    project.write("made", "1");
    for text in ["1", "1", "2"] {
        project.write("from", text).build("user");
        assert_eq!(project.read("graph-out/user/made"), text);
    }
}

#[test]
fn it_has_all_beneath_it_on_disk() {
    let project = Project::new(
        r#"build "far" { sh "touch {{out}}/x"; }
        build "near" { deps ":far"; sh "true"; }
        test "t" { sandbox #false; deps ":near"; sh "test -e graph-out/far/x"; }"#,
    );
    for _ in 0..2 {
        project.graph("test").exits(0);
        project.shell("rm -r graph-out");
    }
}

#[test]
fn what_it_installs_is_used_in_the_same_build() {
    let project = Project::new(
        r#"build "install" {
            sandbox #false
            sh "echo >> runs; cat runs > /dev/null; cmp -s next ../bin/tool || cp next ../bin/tool"
        }
        build "it" { deps ":install"; run "tool" stdout="result"; }"#,
    );
    project.write_program("../bin/tool", "#!/bin/sh\necho 1");
    let path = format!("{}:/usr/bin:/bin", project.path("../bin").display());
    for (round, version) in ["1", "1", "2"].into_iter().enumerate() {
        project.write("next", format!("#!/bin/sh\necho {version}"));
        let built = project.command("build it").env("PATH", &path).output();
        Ran::from(built.unwrap()).exits(0);
        assert_eq!(project.read("graph-out/it/result").trim(), version);
        assert_eq!(project.read("runs").len(), round + 1);
    }
}
