//! What well-written files mean.

use crate::{SAMPLE, only_target, read};
use graph_kdl::*;
use std::time::Duration;

fn fill(placeholder: &Placeholder) -> Vec<String> {
    vec![placeholder.to_string()]
}

/// The arguments of the first step, with placeholders as written.
fn argv(target: &Target) -> Vec<String> {
    let Body::Steps(steps) = &target.recipe.body else {
        panic!("no steps: {target:?}")
    };
    let Step::Run { argv, .. } = &steps[0] else {
        panic!("no `run`: {target:?}")
    };
    argv.iter().flat_map(|text| text.words(&fill)).collect()
}

fn given(assignments: &[(&str, &str)]) -> graph_kdl::Overrides {
    let mut overrides = graph_kdl::Overrides::new();
    for (name, value) in assignments {
        overrides.push(name, value);
    }
    overrides
}

fn root(source: &str, overrides: &[(&str, &str)]) -> RootFile {
    let document = parse("graph.kdl", source.as_bytes()).unwrap();
    RootFile::new(Some(&document), &given(overrides)).unwrap()
}

fn package(root: &RootFile, source: &str) -> Package {
    root.package("a/b", &parse("targets/a/b.kdl", source.as_bytes()).unwrap())
        .unwrap()
}

#[test]
fn templates_and_matrices_unfold_in_order() {
    let Package {
        targets, variables, ..
    } = read(SAMPLE).unwrap();
    let names: Vec<_> = targets
        .iter()
        .map(|target| target.label.name.as_str())
        .collect();
    assert_eq!(
        names,
        [
            "mkfs",
            "fsck",
            "objects",
            "app",
            "boot-arceos-1",
            "boot-linux-1",
            "boot-linux-4"
        ]
    );
    assert_eq!(variables, ["cflags", "greeting"]);
    assert_eq!(
        argv(&targets[0]),
        ["cc", "-O2", "-Wall", "{{inputs}}", "-o", "{{out}}/mkfs"]
    );
    assert_eq!(argv(&targets[1])[..3], ["cc", "-O0", "{{inputs}}"]);
    assert_eq!(targets[3].about.as_deref(), Some("héllo, 世界"));
    assert!(
        targets
            .iter()
            .all(|target| target.recipe.tools[0].value == "git")
    );
}

#[test]
fn braces_nest_and_escape() {
    let target = only_target(
        r#"
        let mode "debug"; let flags-debug "-g" "-O0"; let none
        build "a" { run "x" "{{:objects-{{mode}}/*.{c,h}}}" "{{ flags-{{mode}} }}" "<{{flags-debug}}>" "{{none}}" \
            "{{\"{{\"}}.Name}}" "${{{mode}}}" 2.10 0x10 #true "" }"#,
    );
    let expected = [
        "x",
        "{{//:objects-debug/*.{c,h}}}",
        "-g",
        "-O0",
        "<-g -O0>",
        "{{.Name}}",
        "${debug}",
        "2.10",
        "0x10",
        "true",
        "",
    ];
    assert_eq!(argv(&target), expected);
}

#[test]
fn a_label_is_of_its_let_or_of_the_user_of_its_template() {
    let root = root(
        r#"let image "{{:kernel/image}}"; let os "root"; template "boot" { test "t" { run "x" "{{image}}" "{{:disk}}" "{{os}}"; }; }"#,
        &[],
    );
    let package = package(&root, r#"boot; let os "{{os}}+own""#);
    assert_eq!(
        argv(&package.targets[0]),
        ["x", "{{//:kernel/image}}", "{{//a/b:disk}}", "root+own"]
    );
    assert_eq!(package.variables, ["os"]);
}

#[test]
fn an_override_is_text_and_is_split_only_for_a_list() {
    let value = "'a b' {{out}}";
    let root = root(
        r#"let one "{{:x}}"; let many 1 2; let empty"#,
        &["one", "many", "empty", "marked"].map(|name| (name, value)),
    );
    let package = package(
        &root,
        r#"let many "{{many}}" 3; let marked 1 list=#true; build "a" { run "x" "{{one}}" "{{many}}" "{{empty}}" "{{marked}}"; }"#,
    );
    assert_eq!(
        argv(&package.targets[0]),
        [
            "x", value, "a b", "{{out}}", "a b", "{{out}}", "a b", "{{out}}"
        ]
    );
    assert!(
        package.targets[0]
            .recipe
            .texts()
            .iter()
            .all(|text| text.placeholders().is_empty())
    );

    let document = parse("graph.kdl", b"let many 1 2").unwrap();
    let errors = RootFile::new(Some(&document), &given(&[("many", "it's")])).unwrap_err();
    assert_eq!(
        errors[0].message,
        "`many=it's` has an unclosed quote or ends in a backslash"
    );
}

#[test]
fn templates_take_lists_and_matrices_and_use_other_templates() {
    let package = read(
        r#"
        let sizes 1 2
        template "inner" { param "name"; param "words" optional=#true; build "{{name}}" { run "x" "{{words}}"; }; }
        template "outer" { param "n"; let name "o{{n}}"; inner name="{{name}}" { words "a" "{{sizes}}"; }; }
        outer n="{{size}}" { matrix { size "{{sizes}}"; except size=9; }; }
        inner name="bare""#,
    );
    let targets = package.unwrap().targets;
    let summary: Vec<_> = targets
        .iter()
        .map(|target| format!("{} {}", target.label, argv(target).join(" ")))
        .collect();
    assert_eq!(summary, ["//:o1 x a 1 2", "//:o2 x a 1 2", "//:bare x"]);
}

#[test]
fn a_property_is_split_only_for_a_list_and_only_where_it_is_typed() {
    let template = r#"
        let spaced "c d"; let sizes 1 2
        template "t" {
            param "one" optional=#true; param "many" 1 2; param "marked" 1 list=#true
            build "a" { run "x" "{{one}}" "{{many}}" "{{marked}}"; }
        }
    "#;
    let usage = r#"t one="a b" many="-g 'a b' -I{{out}} {{spaced}} {{sizes}}" marked="e f""#;
    assert_eq!(
        argv(&only_target(&[template, usage].concat())),
        [
            "x",
            "a b",
            "-g",
            "a b",
            "-I{{out}}",
            "c d",
            "1",
            "2",
            "e",
            "f"
        ]
    );
    let mistakes = read([template, r#"t many="it's""#].concat()).unwrap_err();
    assert!(mistakes[0].message.contains("unclosed quote"));
}

#[test]
fn typed_settings_take_variables() {
    let recipe = only_target(
        r#"let t "90s"; let n 3; let on #false; let names "A" "B"
        test "a" { timeout "{{t}}"; retries "{{n}}"; cache "{{on}}"; pass-env "{{names}}"; env C="{{n}}"; deps "b" "//c/..."; run "x"; }"#,
    )
    .recipe;
    assert_eq!(
        (recipe.timeout, recipe.retries, recipe.cache),
        (Some(Duration::from_secs(90)), 3, Some(false))
    );
    assert_eq!(recipe.pass_env, ["A", "B"]);
    assert_eq!(recipe.env[0].1.variables()[0].0, "n");
    assert_eq!(
        recipe
            .deps
            .iter()
            .map(|dep| dep.value.to_string())
            .collect::<Vec<_>>(),
        ["//:b", "//c/..."]
    );
}

#[test]
fn paths_have_one_spelling() {
    let recipe = only_target(
        r#"let more "./b//c/" "!./d/**"
        build "a" {
            each "{{:gen}}/./*.c"
            inputs "{{more}}" "/etc//hosts" "./{{dir}}/{{stem}}.h" "{{:x/{{stem}}.h}}" "{{:y}}/"
            inputs "{{:image/root.img}}" at="./tmp//root.img"
            run "x" stdout="./o/{{stem}}.txt"
        }"#,
    )
    .recipe;
    let show = |files: &Files| match files {
        Files::Sources(glob) => glob.to_string(),
        Files::Outputs { label, glob } => {
            format!("{} {}", label.value, glob.clone().unwrap_or_default())
        }
    };
    let inputs: Vec<_> = recipe
        .inputs
        .iter()
        .map(|input| show(&input.files))
        .collect();
    assert_eq!(
        inputs,
        [
            "b/c",
            "/etc/hosts",
            "{{dir}}/{{stem}}.h",
            "//:x {{stem}}.h",
            "//:y ",
            "//:image root.img"
        ]
    );
    assert_eq!(show(&recipe.each_files()[0]), "//:gen *.c");
    assert_eq!(recipe.excludes[0].value, "d/**");
    assert_eq!(recipe.inputs[5].at.as_deref(), Some("tmp/root.img"));
    assert!(recipe.writable_inputs);
    assert_eq!(recipe.texts()[1].to_string(), "o/{{stem}}.txt");
}

#[test]
fn bodies_of_every_kind() {
    let source = format!(
        r#"
        build "steps" {{ sh "a"; cargo "build" "--locked" manifest="./k/Cargo.toml" features="a,b c" target=""; run "b"; }}
        fetch "file" url="file:///a" sha256="{}" unpack=#true
        test "board" {{ needs "arm" as="dut"; secret-env "KEY"; serial "{{{{dut.serial}}}}"; script {{ expect "$ "; }}; }}"#,
        "AB".repeat(32)
    );
    let bodies: Vec<_> = read(source)
        .unwrap()
        .targets
        .into_iter()
        .map(|target| target.recipe.body)
        .collect();
    let [
        Body::Steps(steps),
        Body::Fetch(fetch),
        Body::Console(session),
    ] = &bodies[..]
    else {
        panic!("{bodies:?}")
    };
    let [Step::Sh(_), Step::Cargo(cargo), Step::Run { .. }] = &steps[..] else {
        panic!("{steps:?}")
    };
    assert_eq!(cargo.features, ["a", "b", "c"]);
    assert_eq!(
        (
            cargo.manifest.as_ref().unwrap().value.as_str(),
            &cargo.target
        ),
        ("k/Cargo.toml", &None)
    );
    assert_eq!(
        (&fetch.checksum, fetch.unpack),
        (&Some(Checksum::Sha256("ab".repeat(32))), true)
    );
    assert_eq!(session.secret_env, ["KEY"]);
}

#[test]
fn settings_of_the_workspace() {
    let settings = root(
        r#"default "app"; system "image"; crates #false
        crate "ax-*" { inputs "a.ld" "!b"; tags "os"; target "riscv"; features "x,y"; }
        affected { ignore "./site/**"; all-on "ci/**" "!./ci/notes"; rule "r" { crates "d" direct-only=#true; select "//b:*"; }; }
        remote "grpcs://host" instance="main" { platform os="linux"; }"#,
        &[],
    )
    .settings;
    assert_eq!(settings.default[0].value.to_string(), "//:app");
    assert!(settings.no_crate_targets && settings.system.as_deref() == Some("image"));
    assert_eq!(
        (
            settings.crates[0].recipe.inputs.len(),
            settings.crates[0].features.len()
        ),
        (1, 2)
    );
    assert_eq!(
        [
            &settings.affected.ignore[0].value,
            &settings.affected.all_on[1].value
        ],
        ["site/**", "!ci/notes"]
    );
    assert!(settings.affected.rules[0].crates[0].direct_only);
    assert_eq!(
        settings.remote.unwrap().platform,
        [("os".into(), "linux".into())]
    );
}

#[test]
fn a_lab_file_has_resources_and_no_targets() {
    let lab = parse_lab("lab.kdl", br#"let n 3; resource "licence" slots="{{n}}""#).unwrap();
    assert_ne!(lab, resources::Lab::default());
    assert_eq!(
        parse_lab("lab.kdl", br#"build "a""#).unwrap_err()[0].message,
        "unknown setting `build`"
    );
}

#[test]
fn what_is_shared_changes_only_with_what_packages_can_see() {
    let digest =
        |source: &str, overrides| postcard::to_stdvec(root(source, overrides).shared()).unwrap();
    let base = digest(SAMPLE, &[]);
    assert_eq!(
        base,
        digest(&format!("// Moved down.\ngroup \"more\"\n{SAMPLE}"), &[])
    );
    for (old, new) in [("-Wall", "-W"), ("tools/", "src/"), ("\"git\"", "\"hg\"")] {
        assert_ne!(base, digest(&SAMPLE.replace(old, new), &[]), "{old}");
    }
    assert_ne!(base, digest(SAMPLE, &[("of-a-package", "1")]));
}

#[test]
fn patterns() {
    let label = Label {
        package: "a/b".into(),
        name: "c".into(),
    };
    for (text, shown, matches) in [
        ("//a/b:c", "//a/b:c", true),
        ("//a/b", "//a/b:*", true),
        ("//a:*", "//a:*", false),
        ("//a/...", "//a/...", true),
        ("//a/b/...:*", "//a/b/...", true),
        ("//a/b/c/...", "//a/b/c/...", false),
        ("//...", "//...", true),
        (":c", "//:c", false),
        ("c", "c", true),
    ] {
        let pattern = Pattern::parse(text, None).unwrap();
        assert_eq!(
            (pattern.to_string().as_str(), pattern.matches(&label)),
            (shown, matches)
        );
    }
    assert!(!Pattern::Beneath("a".into()).matches(&Label {
        package: "ab".into(),
        ..label
    }));
    for text in [
        "",
        "//a/../b:c",
        "//a//b:c",
        "//a:",
        "a:b",
        "//a:b/c",
        ":..",
        "//a:b:c",
        "...",
    ] {
        assert!(Pattern::parse(text, None).is_err(), "{text}");
    }
    assert!(
        RootFile::default()
            .package("../a", &parse("a.kdl", b"").unwrap())
            .is_err()
    );
}
