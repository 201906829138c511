//! What counts as a change, and since when.

use super::{Repo, three_crates};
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
    for (digit, cure) in [("0", "a new branch"), ("1", "git fetch origin 1111")] {
        let command = format!("affected --since {}", digit.repeat(40));
        repo.graph(&command).exits(2).says(cure);
    }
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
