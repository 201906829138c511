//! `graph watch`, against real saves.

use crate::project::Project;
use crate::waiting::{GATE, eventually, open_gate, reaches_gate};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

const JOINED: &str =
    r#"build "all" { inputs "src/**/*.txt"; run "cat" "{{inputs}}" stdout="all"; }"#;
const OUTPUT: &str = "graph-out/all/all";

struct Watch<'a> {
    project: &'a Project,
    graph: Child,
    lines: Receiver<String>,
}

impl<'a> Watch<'a> {
    fn start(project: &'a Project, arguments: &str) -> Self {
        let mut command = project.command(&format!("watch {arguments}"));
        let mut graph = command
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (said, (sender, lines)) = (BufReader::new(graph.stderr.take().unwrap()), channel());
        thread::spawn(move || said.lines().try_for_each(|line| sender.send(line.unwrap())));
        Self {
            project,
            graph,
            lines,
        }
    }

    /// What it says, up to a line with this text.
    #[track_caller]
    fn until(&self, text: &str) -> String {
        let mut said = String::new();
        while !said.contains(text) {
            let Ok(line) = self.lines.recv_timeout(Duration::from_secs(120)) else {
                panic!("no {text:?} after:\n{said}");
            };
            said.extend([&line, "\n"]);
        }
        said
    }

    #[track_caller]
    fn round(&self) -> String {
        self.until("Watching")
    }

    /// A slow writer may be seen half way, so this can take several builds.
    #[track_caller]
    fn arrives_at(&self, output: &str) {
        loop {
            self.round();
            if fs::read_to_string(self.project.path(OUTPUT)).is_ok_and(|now| now == output) {
                return;
            }
        }
    }

    /// Saves by renaming, which is one event.
    fn save(&self, path: &str, content: &str) {
        let draft = self.project.outside.path().join("draft");
        fs::write(&draft, content).unwrap();
        fs::rename(draft, self.project.path(path)).unwrap();
    }

    fn watches(&self, folder: &str) -> bool {
        let inode = fs::metadata(self.project.path(folder)).unwrap().ino();
        let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", self.graph.id())).unwrap();
        (descriptors
            .flatten()
            .flat_map(|it| fs::read_to_string(it.path())))
        .any(|info| info.contains(&format!(" ino:{inode:x} ")))
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.graph), signal).unwrap();
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        _ = self.graph.kill();
        _ = self.graph.wait();
    }
}

fn joined() -> Project {
    let project = Project::new(JOINED);
    project.write("src/a.txt", "a");
    project
}

#[test]
fn follows_saves_new_folders_renames_and_deletions() {
    let project = joined();
    let mut watch = Watch::start(&project, "");
    let rename = |from, to| fs::rename(project.path(from), project.path(to)).unwrap();
    watch.arrives_at("a");
    project.write("src/a.txt", "b");
    watch.arrives_at("b");
    rename("src/a.txt", "src/a.txt~");
    project.write("src/a.txt", "c");
    watch.arrives_at("c");
    project.write("src/new/deep/d.txt", "d");
    watch.arrives_at("cd");
    rename("src/new", "src/old");
    project.write("src/old/deep/d.txt", "e");
    watch.arrives_at("ce");
    watch.save("src/old/deep/d.txt", "f");
    watch.arrives_at("cf");
    fs::remove_dir_all(project.path("src/old")).unwrap();
    watch.arrives_at("c");
    watch.signal(Signal::INT);
    assert_eq!(watch.graph.wait().unwrap().code(), Some(130));
}

#[test]
fn follows_target_files_through_their_mistakes() {
    let project = joined();
    let watch = Watch::start(&project, "//...");
    watch.arrives_at("a");
    watch.save("graph.kdl", &JOINED.replace("inputs ", "inptus "));
    watch.until("inptus");
    watch.save(
        "graph.kdl",
        &JOINED.replace("src/**/*.txt", "not/yet/there"),
    );
    watch.until("not/yet/there");
    project.write("not/yet/there", "here");
    watch.arrives_at("here");
    project.write("targets/new/pkg.kdl", r#"build "b" { sh "true"; }"#);
    watch.until("//new/pkg:b");
}

#[test]
fn a_target_that_comes_back_is_not_taken_on_trust() {
    let project = joined();
    project.build("");
    project.write("graph.kdl", r#"build "other" { sh "true"; }"#);
    project.write("src/a.txt", "edited unseen");
    let watch = Watch::start(&project, "");
    watch.round();
    watch.save("graph.kdl", JOINED);
    watch.arrives_at("edited unseen");
}

#[test]
fn follows_branch_switches() {
    let project = joined();
    let git = |script: &str| {
        let script = format!("g() {{ git -c user.name=a -c user.email=a@a \"$@\"; }}; {script}");
        let ran = project.program("sh").args(["-ec", &script]).output();
        crate::project::Ran::from(ran.unwrap()).exits(0);
    };
    git("g init -b one; g add .; g commit -m one; g switch -c two");
    fs::remove_file(project.path("src/a.txt")).unwrap();
    project.write("src/b/b.txt", "b").write("src/c.txt", "c");
    git("g add .; g commit -m two");
    let watch = Watch::start(&project, "");
    watch.arrives_at("bc");
    git("g switch one");
    watch.arrives_at("a");
    git("g switch two");
    watch.arrives_at("bc");
}

#[test]
fn follows_inputs_that_are_ignored_outside_or_behind_symlinks() {
    let project = Project::empty();
    let outside = project.root.with_file_name("elsewhere");
    let files = [
        "built/ignored",
        "../elsewhere/plain",
        "../elsewhere/linked",
        "real/inner",
    ];
    let inputs = format!(
        "built/ignored\" \"{}/plain\" \"link\" \"folder/inner",
        outside.display()
    );
    project
        .write("graph.kdl", JOINED.replace("src/**/*.txt", &inputs))
        .write(".gitignore", "built\n");
    files.iter().for_each(|file| _ = project.write(file, "."));
    symlink("../elsewhere/linked", project.path("hop")).unwrap();
    symlink("hop", project.path("link")).unwrap();
    symlink("real", project.path("folder")).unwrap();
    let watch = Watch::start(&project, "");
    watch.arrives_at("....");
    for (file, output) in files.iter().zip([".x..", "xx..", "xx.x", "xxxx"]) {
        project.write(file, "x");
        watch.arrives_at(output);
    }
    project.write("other/inner", "y");
    symlink("other", project.path("next")).unwrap();
    fs::rename(project.path("next"), project.path("folder")).unwrap();
    watch.arrives_at("xxyx");
    project.write("other/inner", "z");
    watch.arrives_at("xxzx");
}

#[test]
fn brings_back_deleted_outputs() {
    let project = joined();
    let watch = Watch::start(&project, "");
    watch.arrives_at("a");
    fs::remove_file(project.path(OUTPUT)).unwrap();
    watch.arrives_at("a");
    project.graph("clean").exits(0);
    watch.arrives_at("a");
}

#[test]
fn what_it_was_not_told_of_is_put_right_with_the_next_save() {
    let project = joined();
    let other = r#"build "other" { inputs "other"; run "cat" "other" stdout="copy"; }"#;
    project
        .write("graph.kdl", format!("{JOINED}\n{other}"))
        .write("other", "old");
    let watch = Watch::start(&project, "");
    watch.arrives_at("a");
    project.write("graph-out/other/copy", "edited");
    watch.save("src/a.txt", "b");
    watch.arrives_at("b");
    assert_eq!(project.read("graph-out/other/copy"), "old");
}

#[test]
fn a_write_through_a_hard_link_elsewhere_gets_a_build() {
    let project = joined();
    let watch = Watch::start(&project, "");
    watch.arrives_at("a");
    let link = project.outside.path().join("link");
    fs::hard_link(project.path("src/a.txt"), &link).unwrap();
    for content in ["bb", "ccc"] {
        fs::write(&link, content).unwrap();
        watch.arrives_at(content);
    }
}

#[test]
fn a_write_through_a_hard_link_elsewhere_restarts_a_task() {
    let project = Project::new(r#"task "serve" { inputs "in"; sh "cat in >&2; sleep 600"; }"#);
    let link = project.write("in", "first\n").outside.path().join("link");
    fs::hard_link(project.path("in"), &link).unwrap();
    let watch = Watch::start(&project, "serve");
    watch.until("first");
    fs::write(link, "second\n").unwrap();
    watch.until("second");
}

#[test]
fn an_edit_during_a_build_gets_a_build_of_its_own() {
    let project = Project::new(
        r#"build "all" { inputs "in"; sandbox #false; sh "cp in {{out}}/all; echo copied; until [ -e gate ]; do sleep 0.01; done"; }"#,
    );
    project.write("in", "old");
    let watch = Watch::start(&project, "-v");
    watch.until("| copied");
    project.write("in", "new").write("gate", "");
    watch.arrives_at("new");
}

#[test]
fn a_change_that_a_failed_build_did_not_get_to_is_remembered() {
    let project = Project::new(
        r#"
        build "first" { inputs "verdict"; sh "grep -q good verdict"; }
        build "all" { deps ":first"; inputs "in"; run "cat" "in" stdout="all"; }
        "#,
    );
    project.write("verdict", "good").write("in", "old");
    let watch = Watch::start(&project, "");
    watch.arrives_at("old");
    for (path, content) in [("verdict", "bad"), ("in", "new")] {
        watch.save(path, content);
        assert!(watch.round().contains("error: //:first"));
    }
    watch.save("verdict", "good");
    watch.arrives_at("new");
}

#[test]
fn a_save_that_the_queue_had_no_room_for_is_found() {
    let project = joined();
    project.write("x", "").write("y", "");
    let watch = Watch::start(&project, "");
    watch.arrives_at("a");
    watch.signal(Signal::STOP);
    waitpid(Some(Pid::from_child(&watch.graph)), WaitOptions::UNTRACED).unwrap();
    let room = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    // The kernel merges an event with the one before, if they are alike.
    for name in ["x", "y"].iter().cycle().take(room.trim().parse().unwrap()) {
        fs::set_permissions(project.path(name), Permissions::from_mode(0o644)).unwrap();
    }
    project.write("src/a.txt", "unheard");
    watch.signal(Signal::CONT);
    watch.until("more than the kernel could list");
    watch.arrives_at("unheard");
}

#[test]
fn neither_its_own_writes_nor_other_files_wake_it() {
    let project = joined();
    let task = r#"task "copy" { sh "rm -f src/copy; cp {{:all/all}} src/copy"; }"#;
    project.write("graph.kdl", format!("{JOINED}\n{task}"));
    let watch = Watch::start(&project, "copy");
    watch.round();
    for content in ["b", "c"] {
        project
            .write("src/.a.txt.swp", content)
            .write(format!("src/{content}/notes.md"), "");
        watch.save("src/a.txt", content);
        let said = watch.round();
        assert_eq!(said.lines().next(), Some("  Changed src/a.txt"), "{said}");
        assert_eq!(project.read("src/copy"), content);
    }
}

#[test]
fn an_editors_own_files_do_not_wake_it_although_they_are_inputs() {
    let project = Project::new(&JOINED.replace("*.txt", "*"));
    project.write("src/a", "a").write("src/.a.swp", "1");
    let watch = Watch::start(&project, "");
    watch.arrives_at("1a");
    project.write("src/.a.swp", "2").write("src/a~", "3");
    watch.save("src/a", "b");
    assert_eq!(watch.round().lines().next(), Some("  Changed src/a"));
    assert_eq!(project.read(OUTPUT), "2b3");
}

#[test]
fn a_task_that_rewrites_its_input_comes_to_rest() {
    let project = Project::new(r#"task "tidy" { inputs "in" "other"; sh "echo tidy > in"; }"#);
    project.write("in", "untidy").write("other", "");
    let watch = Watch::start(&project, "tidy");
    watch.until("Changed in");
    watch.round();
    watch.save("other", "edited");
    assert_eq!(watch.round().lines().next(), Some("  Changed other"));
}

#[test]
fn included_files_and_the_local_file_are_watched_behind_a_saved_plan() {
    let project =
        Project::new(r#"include "a.kdl"; build "all" { run "echo" "{{a}}" stdout="all"; }"#);
    project.write("a.kdl", "let a 1").build("");
    let watch = Watch::start(&project, "");
    watch.arrives_at("1\n");
    watch.save("a.kdl", "let a 2");
    watch.arrives_at("2\n");
    watch.save("graph.local.kdl", "let a 3");
    watch.arrives_at("3\n");
}

#[test]
fn an_endless_task_is_signalled_and_started_again_for_an_edit_or_a_new_source() {
    let project = joined();
    let serve = "echo same > made; trap 'echo cleaned >&2; exit' TERM; echo serving $(cat {{:all/all}}). >&2; sleep 600 & wait";
    project.write("made", "").write(
        "graph.kdl",
        format!(r#"{JOINED}; task "serve" {{ inputs "made"; sh "{serve}"; }}"#),
    );
    let mut watch = Watch::start(&project, "serve");
    watch.until("Changed made");
    watch.until("serving a.");
    watch.save("src/a.txt", "b");
    assert!(watch.until("serving b.").contains("cleaned"));
    watch.save("src/c.txt", "c");
    watch.until("serving bc.");
    watch.signal(Signal::TERM);
    assert_eq!(watch.graph.wait().unwrap().code(), Some(143));
}

#[test]
fn an_edit_cuts_short_only_a_build_that_it_has_outdated() {
    let project = joined();
    project.write("in", "old").write(
        "graph.kdl",
        format!(r#"{JOINED}; build "slow" {{ inputs "in"; sh "cp in {{{{out}}}}; {GATE}"; }}"#),
    );
    let watch = Watch::start(&project, "-j2");
    reaches_gate(&project, "slow");
    watch.save("in", "new");
    assert!(watch.until("Changed in").contains("Cancelled"));
    reaches_gate(&project, "slow");
    watch.save("src/a.txt", "b");
    // A new folder is watched when the edits before it are weighed. The second shows that the
    // build has outlasted that.
    for folder in ["src/one", "src/two"] {
        fs::create_dir(project.path(folder)).unwrap();
        eventually(folder, || watch.watches(folder));
    }
    open_gate(&project, "slow");
    assert!(!watch.round().contains("Cancelled"));
    watch.arrives_at("b");
    assert_eq!(project.read("graph-out/slow/in"), "new");
}

#[test]
fn a_new_tag_starts_a_build() {
    let project = Project::new(r#"build "all" { run "echo" "{{git.describe}}" stdout="all"; }"#);
    project.write(".gitignore", "graph-out");
    project.shell("git init -q; git add .; git -c user.name=a -c user.email=a commit -qm a");
    let watch = Watch::start(&project, "");
    watch.round();
    project.shell("git tag v1");
    watch.arrives_at("v1\n");
    for tag in ["release/3", "release/2"] {
        project.shell(&format!("git tag {tag}"));
        watch.arrives_at(&format!("{tag}\n"));
    }
}

#[test]
fn follows_the_empty_folders_and_the_modes_of_a_folder_input() {
    let body = r#"run "find" "src" "-type" "d" "-perm" "-o+r" stdout="all""#;
    let project = Project::new(&format!(r#"build "all" {{ inputs "src"; {body}; }}"#));
    project.write("src/a.txt", "").shell("chmod 755 src");
    let watch = Watch::start(&project, "");
    watch.arrives_at("src\n");
    project.shell("umask 022; mkdir src/empty");
    watch.arrives_at("src\nsrc/empty\n");
    project.shell("chmod 700 src");
    watch.arrives_at("src/empty\n");
}
