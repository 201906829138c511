//! Changes that leave every declared file and tool as it was, and still change a result.

use crate::project::{Project, Ran};
use std::os::unix::fs::symlink;
use std::{env, fs};

const OUTPUT: &str = "graph-out/a/o";

fn point(project: &Project, link: &str, target: &str) {
    _ = fs::remove_file(project.path(link));
    symlink(target, project.path(link)).unwrap();
}

/// Builds with a folder first on `PATH` and a home beside the project, and returns the output.
fn build_with(project: &Project, folder: &str, variables: &[(&str, &str)]) -> String {
    let first = project.path(folder).canonicalize().unwrap();
    let mut build = project.command("build");
    let search = format!("{}:{}", first.display(), env::var("PATH").unwrap());
    build
        .env("PATH", search)
        .env("HOME", project.path("../user"));
    Ran::from(build.envs(variables.iter().copied()).output().unwrap()).exits(0);
    project.read(OUTPUT)
}

fn git_init(project: &Project, folder: &str) {
    let mut git = project.program("git");
    assert!(git.args(["init", "-q", folder]).status().unwrap().success());
}

#[test]
fn a_launcher_is_keyed_with_what_it_launches() {
    for part in ["lib/main.sh", "libexec/core/main", "lib/gen/deep/er/main"] {
        let project = Project::new(r#"build "a" { run "gen" stdout="o"; }"#);
        let launcher = format!("#!/bin/sh\n. \"$(dirname \"$0\")/../{part}\"");
        for version in ["1", "2"] {
            project.write_program(format!("../gen-{version}/bin/gen"), &launcher);
            project.write(
                format!("../gen-{version}/{part}"),
                format!("echo {version}"),
            );
        }
        assert_eq!(build_with(&project, "../gen-1/bin", &[]), "1\n");
        assert_eq!(build_with(&project, "../gen-2/bin", &[]), "2\n");
        project.write(format!("../gen-2/{part}"), "echo 3");
        assert_eq!(build_with(&project, "../gen-2/bin", &[]), "3\n");
    }
}

#[test]
fn a_tools_library_is_followed_through_a_linked_folder() {
    let project = Project::new(r#"build "a" { run "gen" stdout="o"; }"#);
    let install = r#"cd ..; mkdir bin libs libs/1 libs/2; ln -s 1 libs/current; cd libs
        for n in 1 2; do echo "int n = $n;" | cc -xc - -shared -fPIC -o $n/libn.so; done
        echo 'extern int n; int putchar(int); int main() { putchar(48 + n); }' |
            cc -xc - -o ../bin/gen -Lcurrent -ln "-Wl,-rpath,$PWD/current""#;
    let status = project.program("sh").args(["-ec", install]).status();
    assert!(status.unwrap().success());
    for version in ["1", "1", "2"] {
        point(&project, "../libs/current", version);
        assert_eq!(build_with(&project, "../bin", &[]), version);
    }
}

#[test]
fn a_shim_follows_the_users_default_and_the_languages_variable() {
    let project = Project::new(r#"build "a" { run "gen" stdout="o"; }"#);
    for version in ["1", "2", "3"] {
        let program = format!("../.asdf/installs/my-lang/{version}/bin/gen");
        project.write_program(program, &format!("#!/bin/sh\necho {version}"));
    }
    let manager = r#"#!/bin/sh
        version=${ASDF_MY_LANG_VERSION:-$(cut -d' ' -f2 "$HOME/.tool-versions")}
        echo "${0%/bin/asdf}/installs/my-lang/$version/bin/gen""#;
    project.write_program("../.asdf/bin/asdf", manager);
    project.write_program("../.asdf/shims/gen", "#!/bin/sh\nexit 1");
    let build = |variables: &[(&str, &str)]| build_with(&project, "../.asdf/shims", variables);
    // The second build finds no stamp too young to trust.
    for version in ["1", "1", "2", "2"] {
        let choice = format!("my-lang {version}");
        if fs::read_to_string(project.path("../user/.tool-versions")).ok() != Some(choice.clone()) {
            project.write("../user/.tool-versions", choice);
        }
        assert_eq!(build(&[]).trim(), version);
    }
    assert_eq!(build(&[("ASDF_MY_LANG_VERSION", "3")]), "3\n");
}

#[test]
fn a_link_to_a_folder_is_keyed_by_where_it_ends() {
    let kdl = r#"build "a" { inputs "src/**" "v*/*"; sh "cat src/board/f > {{out}}/o"; }"#;
    let project = Project::new(kdl);
    project
        .write("src/main", "")
        .write("v1/f", "1")
        .write("v2/f", "2");
    point(&project, "src/board", "../current");
    for version in ["1", "2"] {
        point(&project, "current", &format!("v{version}"));
        assert_eq!(project.build(""), 1);
        assert_eq!(project.read(OUTPUT), version);
    }
    fs::rename(project.path(""), project.path("").with_file_name("moved")).unwrap();
    fs::create_dir(project.path("")).unwrap();
    assert_eq!(project.build("-C ../moved"), 0);
}

#[test]
fn a_named_folder_is_keyed_as_the_link_that_it_is() {
    let project = Project::new(r#"build "a" { inputs "data"; sh "cp -R data {{out}}/o"; }"#);
    project.write("v1/f", "same").write("v2/f", "same");
    for target in ["v1", "v2"] {
        point(&project, "data", target);
        assert_eq!(project.build(""), 1);
        assert_eq!(
            fs::read_link(project.path(OUTPUT)).unwrap().as_os_str(),
            target
        );
    }
    fs::remove_file(project.path("data")).unwrap();
    project.write("data/f", "same");
    assert_eq!(project.build(""), 1);
    assert_eq!(project.read("graph-out/a/o/f"), "same");
}

#[test]
fn a_workspace_that_joins_a_repository_heeds_its_rules() {
    for (top, rules) in [(".", ".git/info/exclude"), ("..", "../.gitignore")] {
        let kdl = r#"build "a" { inputs "src/*"; sh "cat {{inputs}} > {{out}}/o"; }"#;
        let project = Project::new(kdl);
        project.write("src/a", "a").write("src/b.tmp", "b");
        if top == ".." {
            git_init(&project, top);
            project.write(rules, "*");
        }
        assert_eq!((project.build(""), project.build("")), (1, 0));
        assert_eq!(project.read(OUTPUT), "ab");
        git_init(&project, top);
        project.write(rules, "*.tmp");
        assert_eq!(project.build(""), 1);
        assert_eq!(project.read(OUTPUT), "a");
    }
}

#[test]
fn a_tests_output_that_names_its_checkout_is_tied_to_it() {
    let mut witness = std::process::Command::new("sleep")
        .arg("600")
        .spawn()
        .unwrap();
    let kdl = r#"
        test "where" { sh "pwd > {{out}}/path; test -e /proc/WITNESS"; }
        test "plain" { sh "echo plain > {{out}}/plain"; }
        build "a" { deps ":plain"; sh "cp {{:where/path}} {{out}}/o"; }
    "#;
    let project = Project::new(&kdl.replace("WITNESS", &witness.id().to_string()));
    assert_eq!(project.build("a"), 3);
    let moved = project.path("").with_file_name("moved");
    fs::rename(project.path(""), &moved).unwrap();
    fs::create_dir(project.path("")).unwrap();
    assert_eq!(project.build("-C ../moved a"), 2);
    assert!(project.read(moved.join(OUTPUT)).ends_with("/moved\n"));

    // A failure takes back the pass that was stored under the tied key.
    witness.kill().and_then(|()| witness.wait()).unwrap();
    project.graph("test -C ../moved --rerun where").exits(1);
    project.graph("test -C ../moved where").exits(1);
}

#[test]
fn a_change_of_the_users_own_ignore_file_changes_a_glob() {
    let project =
        Project::new(r#"build "a" { inputs "*.txt"; run "cat" "{{inputs}}" stdout="o"; }"#);
    project.write("a.txt", "a").write("b.txt", "b");
    git_init(&project, ".");
    for (ignored, left) in [("a", "b"), ("b", "a")] {
        let rules = project.path(format!("../{ignored}.rules"));
        project.write(&rules, format!("{ignored}.txt")).write(
            "../user/.gitconfig",
            format!("[core]\nexcludesFile = {}\n", rules.display()),
        );
        // The second build finds stamps that are old enough to trust.
        for _ in 0..2 {
            let mut build = project.command("build");
            Ran::from(build.env("HOME", project.path("../user")).output().unwrap()).exits(0);
            assert_eq!(project.read(OUTPUT), left);
        }
    }
}

#[test]
fn a_library_that_comes_before_a_tools_own_is_found() {
    let project = Project::new(r#"build "a" { run "gen" stdout="o"; }"#);
    let install = |folder: &str, number: &str| {
        project.shell(&format!(
            "mkdir -p ../{folder}; echo 'int n = {number};' | cc -shared -xc - -o ../{folder}/libn.so"
        ))
    };
    install("sdk/old", "1");
    project.shell(
        r#"mkdir ../sdk/new; cd ../sdk
        echo 'extern int n; int putchar(int); int main() { putchar(48 + n); }' |
            cc -xc - -o gen -Lold -ln "-Wl,-rpath,$PWD/new:$PWD/old""#,
    );
    for _ in 0..2 {
        assert_eq!(build_with(&project, "../sdk", &[]), "1");
    }
    install("sdk/new", "2");
    assert_eq!(build_with(&project, "../sdk", &[]), "2");
}

#[test]
fn a_glob_follows_the_variable_that_leads_to_the_users_ignore_file() {
    let project =
        Project::new(r#"build "a" { inputs "*.txt"; run "cat" "{{inputs}}" stdout="o"; }"#);
    project.write("a.txt", "a").write("b.txt", "b");
    project
        .write("../one/git/ignore", "b.txt")
        .shell("git init -q");
    for (folder, text) in [("../one", "a"), ("../one", "a"), ("../two", "ab")] {
        let settings = project.path(folder).display().to_string();
        let variables = [("XDG_CONFIG_HOME", &*settings)];
        assert_eq!(build_with(&project, "../one", &variables), text);
    }
}

#[test]
fn a_targets_variable_and_folder_choose_its_toolchain() {
    for (settings, chosen) in [
        ("", "stable"),
        (r#"env RUSTUP_TOOLCHAIN="beta""#, "beta"),
        (r#"cwd "fw"; inputs "fw""#, "nightly"),
    ] {
        let project = Project::new(&format!(
            "build \"a\" {{ {settings}\nrun \"cargo\" stdout=\"o\"; }}"
        ));
        let rustup = r#"#!/bin/sh
            echo "$HOME/${RUSTUP_TOOLCHAIN:-$(cat rust-toolchain || echo stable)}/$2""#;
        project.write_program("../bin/rustup", rustup);
        for name in ["cargo", "rustc"] {
            point(&project, &format!("../bin/{name}"), "rustup");
            let program = format!("#!/bin/sh\necho {chosen}");
            project.write_program(format!("../user/{chosen}/{name}"), &program);
        }
        project.write("fw/rust-toolchain", "nightly");
        let built = build_with(&project, "../bin", &[("RUSTUP_TOOLCHAIN", "")]);
        assert_eq!(built.trim(), chosen);
    }
}

#[test]
fn a_glob_passes_over_just_what_git_ignores() {
    let project = Project::new(r#"build "a" { inputs "d/*"; run "cat" "{{inputs}}" stdout="o"; }"#);
    project
        .write("d/a.x", "a")
        .write("d/b.z", "b")
        .write("d/c.{x,y}", "c");
    project.write(".gitignore", "*.{x,y}").write("mine", "*.z");
    project.shell("git init -q").exits(0);
    project.build("");
    assert_eq!(project.read(OUTPUT), "ab");
    project.shell("git config core.excludesFile mine");
    project.build("");
    assert_eq!(project.read(OUTPUT), "a");
}
