//! What counts as a change, and since when.

use super::{Repo, three_crates};
use crate::project::Ran;
use std::fs;
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

#[test]
fn only_this_branch_counts_when_the_base_has_moved_on() {
    let repo = three_crates();
    repo.start().git("checkout -q main");
    repo.append("crates/core/src/lib.rs", "// on main").commit();
    repo.git("checkout -q work");
    assert_eq!(repo.crates(), "");
    repo.append("crates/other/src/lib.rs", "// here").commit();
    assert_eq!(repo.crates(), "other");
}

#[test]
fn a_missing_base_is_an_error_that_says_how_to_fetch_it() {
    let repo = three_crates();
    repo.affected("").exits(2).says("no commit yet");
    repo.start().commit();
    for command in ["affected", "build", "test"] {
        let ran = repo.graph(&format!("{command} --since trunk")).exits(2);
        assert_eq!(ran.says("git fetch origin trunk").stdout, "");
    }
    let unknown = repo.graph(&format!("affected --since {}", "1".repeat(40)));
    unknown.exits(2).says("git fetch origin 1111");
    repo.git(&format!(
        "clone -q --depth 1 --no-single-branch file://{} ../shallow",
        repo.root.display()
    ));
    repo.graph("-C ../shallow affected --since origin/main")
        .exits(3)
        .says("--unshallow");
    repo.graph("-C ../shallow affected --since main")
        .exits(2)
        .says("origin/main");
    repo.write(".gitignore", "aside")
        .write("aside/graph.kdl", "");
    repo.affected("-C aside")
        .exits(3)
        .says("ignores this workspace");
    fs::remove_dir_all(repo.path(".git")).unwrap();
    repo.affected("").exits(3).says("git");
}

#[test]
fn untracked_staged_unstaged_and_deleted_files_count() {
    let (repo, file) = (three_crates(), "crates/other/src/调度 \"器\".rs");
    repo.start().write(file, "");
    assert_eq!(
        repo.selected("--crates --why"),
        format!("other  {file} was added -> crate other")
    );
    repo.git("add -A");
    assert_eq!(repo.crates(), "other");
    assert_eq!(repo.crates_after_editing(file), "other");
    repo.start().write_program(file, "\n");
    assert_eq!(repo.crates(), "other");
    fs::remove_file(repo.start().path(file)).unwrap();
    assert_eq!(
        repo.selected("--crates --why"),
        format!("other  {file} was removed -> crate other")
    );
}

#[test]
fn a_moved_file_affects_its_old_and_its_new_owner() {
    let repo = three_crates();
    repo.write("crates/app/src/part.rs", "fn part() {}")
        .write("docs/index.md", "");
    repo.start()
        .git("mv crates/app/src/part.rs crates/other/src/");
    assert_eq!(repo.crates(), "app other");
    repo.start().git("mv crates/other/src/part.rs docs/part.md");
    assert_eq!(repo.crates(), "other");
}

#[test]
fn a_submodule_pointer_counts_whether_or_not_it_is_checked_out() {
    let library = Repo::new(&[("lib.c", "1")]);
    library.commit();
    let repo = three_crates();
    repo.write(
        "graph.kdl",
        r#"build "c" { inputs "third/lib/*.c"; sh "true"; }"#,
    );
    for place in ["third/lib", "crates/other/lib"] {
        repo.git(&format!(
            "submodule -q add {} {place}",
            library.root.display()
        ));
    }
    repo.start();
    library.append("lib.c", "2").commit();
    repo.git("submodule -q update --remote");
    repo.commit();
    for _ in 0..2 {
        assert_eq!(
            (repo.crates(), repo.selected("//:*")),
            ("other".into(), "//:c".into())
        );
        repo.git("submodule -q deinit --all");
    }
}

#[test]
fn a_change_behind_a_symlink_counts() {
    let repo = three_crates();
    repo.write("shared/one/a.rs", "")
        .write("shared/two/a.rs", "")
        .write("shared/b.rs", "");
    symlink("../../../shared/b.rs", repo.path("crates/app/src/b.rs")).unwrap();
    symlink("one", repo.path("shared/current")).unwrap();
    symlink(
        "../../../shared/current",
        repo.path("crates/other/src/shared"),
    )
    .unwrap();
    assert_eq!(repo.crates_after_editing("shared/b.rs"), "app");
    assert_eq!(repo.crates_after_editing("shared/one/a.rs"), "other");
    fs::remove_file(repo.start().path("shared/current")).unwrap();
    symlink("two", repo.path("shared/current")).unwrap();
    assert_eq!(repo.crates(), "other");
}

#[test]
fn a_symlink_climbs_from_where_another_has_led() {
    let kdl = r#"test "t" { inputs "own"; sh "true"; }"#;
    let files = ["own/kept", "boards/x/kept", "boards/c.h", "c.h"].map(|it| (it, ""));
    let repo = Repo::new(&files);
    symlink("boards/x", repo.path("current")).unwrap();
    symlink("../current/../c.h", repo.path("own/c.h")).unwrap();
    repo.write("graph.kdl", kdl).start();
    assert_eq!(repo.append("c.h", "\n").selected(""), "");
    assert_eq!(repo.append("boards/c.h", "\n").selected(""), "//:t");
}

#[test]
fn a_symlink_rests_on_a_folder_that_it_enters_and_leaves() {
    let kdl = r#"test "t" { inputs "own"; writable-inputs; sh "true"; }"#;
    let repo = Repo::new(&["own/kept", "passed/file", "c.h"].map(|it| (it, "")));
    symlink("../passed/../c.h", repo.path("own/c.h")).unwrap();
    repo.write("graph.kdl", kdl).start();
    fs::remove_dir_all(repo.path("passed")).unwrap();
    assert_eq!(repo.selected(""), "//:t");
}

#[test]
fn a_symlink_to_an_output_follows_only_its_target() {
    let kdl = r#"build "made" { inputs "source"; sh "true"; }
        test "t" { deps ":made"; inputs "link"; sh "true"; }"#;
    let repo = Repo::new(&["source", "other"].map(|it| (it, "")));
    symlink("graph-out/made/it", repo.path("link")).unwrap();
    repo.write("graph.kdl", kdl).start();
    let repo = repo
        .append("other", "\n")
        .append("graph.kdl", "\n// A comment.");
    assert_eq!(repo.selected(""), "");
    assert_eq!(repo.append("source", "\n").selected(""), "//:made //:t");
}

#[test]
fn a_symlink_may_lead_out_of_a_submodule() {
    let kdl = r#"test "t" { inputs "lib"; sh "true"; }"#;
    let repo = Repo::new(&[("graph.kdl", kdl), ("config.h", "")]);
    repo.shell(
        "git init -q lib; cd lib; ln -s ../config.h config.h; git add .
        git -c user.name=a -c user.email=a@example.com commit -qm link",
    );
    assert_eq!(repo.start().selected(""), "");
    assert_eq!(repo.append("config.h", "\n").selected(""), "//:t");
}

#[test]
fn a_file_and_a_folder_can_take_each_others_place() {
    let repo = three_crates();
    repo.write("crates/other/data", "");
    fs::remove_file(repo.start().path("crates/other/data")).unwrap();
    repo.write("crates/other/data/deep/file", "");
    assert_eq!(repo.crates(), "other");
    fs::remove_dir_all(repo.start().path("crates/other/data")).unwrap();
    repo.write("crates/other/data", "");
    assert_eq!(repo.crates(), "other");
}

#[test]
fn line_endings_mtimes_and_ignored_files_are_no_change_and_nothing_is_written() {
    let repo = three_crates();
    let source = "crates/core/src/lib.rs";
    repo.write(".gitattributes", "* text eol=crlf\n")
        .write(".gitignore", "*.o\n")
        .write(source, "// a\r\n// b\r\n");
    repo.start()
        .write("crates/core/junk.o", "")
        .write("target/CACHEDIR.TAG", "")
        .write("target/debug/junk", "");
    let file = fs::File::open(repo.path(source)).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(3600))
        .unwrap();
    let index = fs::read(repo.path(".git/index")).unwrap();
    assert_eq!(repo.selected(""), "");
    assert_eq!(repo.crates(), "");
    assert_eq!(fs::read(repo.path(".git/index")).unwrap(), index);
    assert!(!repo.path("Cargo.lock").exists() && !repo.path("graph-out").exists());
}

#[test]
fn the_root_may_lie_beneath_the_top_of_the_repository() {
    let repo = Repo::cargo(
        "",
        &[
            ("rust/a", "[dependencies]\nfar.path = '../../far'"),
            ("rust/b", ""),
            ("far", ""),
        ],
    );
    fs::remove_file(repo.path("Cargo.toml")).unwrap();
    repo.write("rust/Cargo.toml", "[workspace]\nmembers = ['a', 'b']")
        .write("web/app.js", "");
    for (file, expected) in [
        ("rust/b/src/lib.rs", "b"),
        ("far/src/lib.rs", "a"),
        ("web/app.js", ""),
    ] {
        assert_eq!(
            repo.start()
                .append(file, "\n")
                .selected("--crates -C rust/b"),
            expected
        );
    }
}

#[test]
fn a_file_that_git_is_told_to_pass_over_counts() {
    let source = "crates/other/src/lib.rs";
    for marks in [
        "assume-unchanged",
        "skip-worktree",
        "assume-unchanged skip-worktree",
    ] {
        let repo = three_crates();
        repo.write("crates/core/data", "").start();
        for mark in marks.split(' ') {
            repo.git(&format!("update-index --{mark} {source} crates/core/data"));
        }
        let index = fs::read(repo.path(".git/index")).unwrap();
        assert_eq!(repo.crates(), "", "{marks}");
        assert_eq!(repo.append(source, "\n").crates(), "other", "{marks}");
        fs::remove_file(repo.path("crates/core/data")).unwrap();
        assert_eq!(repo.crates(), "app core other", "{marks}");
        assert_eq!(fs::read(repo.path(".git/index")).unwrap(), index);
    }
}

#[test]
fn a_submodule_hides_no_change() {
    let library = Repo::new(&[("lib.c", "1")]);
    library.commit();
    let repo = three_crates();
    repo.git(&format!(
        "submodule -q add {} crates/other/lib",
        library.root.display()
    ));
    repo.start()
        .git("-C crates/other/lib config status.showUntrackedFiles no");
    repo.git("-C crates/other/lib update-index --assume-unchanged lib.c");
    assert_eq!(repo.crates(), "");
    assert_eq!(repo.write("crates/other/lib/lib.c", "22").crates(), "other");
    assert_eq!(repo.write("crates/other/lib/lib.c", "1").crates(), "");
    assert_eq!(repo.write("crates/other/lib/new.c", "").crates(), "other");
}

#[test]
fn no_setting_of_the_users_hides_a_change() {
    let repo = three_crates();
    repo.write_program("../monitor", "#!/bin/sh\nprintf 'nothing changed\\0'");
    repo.start();
    for setting in [
        "core.fsmonitor ../monitor",
        "core.ignoreCase true",
        "diff.orderFile missing",
        "diff.relative true",
        "color.ui always",
    ] {
        repo.git(&format!("config {setting}"));
    }
    repo.git("update-index --fsmonitor --fsmonitor-valid crates/other/src/lib.rs");
    assert_eq!(
        repo.append("crates/other/src/lib.rs", "\n").crates(),
        "other"
    );
    assert_eq!(
        repo.write("crates/app/src/LIB.rs", "").crates(),
        "app other"
    );
}

#[test]
fn a_sparse_checkout_must_hold_what_changed_and_every_target_file() {
    let repo = Repo::new(&[
        ("graph.kdl", r#"build a { inputs "a/*"; sh "true"; }"#),
        ("targets/b.kdl", r#"build b { inputs "b/*"; sh "true"; }"#),
        ("a/old", ""),
        ("b/old", ""),
    ]);
    repo.start().write("a/new", "").commit();
    repo.git("sparse-checkout set --cone a targets");
    assert_eq!(repo.selected(""), "//:a");
    for (folders, missing) in [("b targets", "`a/new`"), ("a b", "`targets/b.kdl`")] {
        repo.git(&format!("sparse-checkout set {folders}"));
        repo.affected("")
            .exits(3)
            .says(missing)
            .says("sparse-checkout add");
    }
}

#[test]
fn a_hook_of_a_linked_worktree_compares_that_worktree() {
    let kdl = r#"build a { inputs a; sh "true"; }; build b { inputs b; sh "true"; }"#;
    let repo = Repo::new(&[("sub/graph.kdl", kdl), ("sub/a", ""), ("sub/b", "")]);
    repo.start().git("worktree add -q ../linked");
    repo.write("sub/a", "here")
        .write("../linked/sub/b", "there");
    let mut hook = repo.command("affected --since main -C ../linked/sub");
    hook.env("GIT_DIR", repo.path(".git/worktrees/linked"));
    assert_eq!(Ran::from(hook.output().unwrap()).exits(0).stdout, "//:b\n");
}

#[test]
fn a_target_that_may_climb_is_selected_by_any_change_above_the_root() {
    let kdl = r#"affected { ignore "../web/**"; }
        test "size" { sh "test $(stat -c %s ../image) = 0"; }
        test "header" { inputs "../common/*.h"; sh "true"; }
        test "inside" { sh "echo wait..."; }"#;
    let repo = Repo::new(&[("os/graph.kdl", kdl), ("image", ""), ("web/a.js", "")]);
    for (file, expected) in [("image", "//:header //:size"), ("web/a.js", "")] {
        assert_eq!(repo.start().append(file, "\n").selected("-C os"), expected);
    }
}
