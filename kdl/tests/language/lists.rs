//! Repeated words, and values for some files of an `each`.

use crate::{only_target, read};
use graph_kdl::{Placeholder, Step};

/// The action for `file`, where a glob matches only the file of its own name.
fn fill(file: &str) -> impl Fn(&Placeholder) -> Vec<String> {
    move |placeholder| match placeholder {
        Placeholder::Matches { glob, .. } => Vec::from_iter((glob == file).then(|| file.into())),
        Placeholder::Inputs => vec!["x 1".into(), "y".into()],
        _ => vec!["o".into()],
    }
}

fn command(source: &str, file: &str) -> String {
    match &only_target(source).recipe.steps()[0] {
        Step::Run { argv, .. } => {
            Vec::from_iter(argv.iter().flat_map(|it| it.words(&fill(file)))).join("|")
        }
        Step::Sh(script) => {
            let mut shell = std::process::Command::new("sh");
            let output = shell.args(["-ec", &script.script(&fill(file))]).output();
            String::from_utf8(output.unwrap().stdout).unwrap()
        }
        Step::Cargo(_) => unreachable!(),
    }
}

const LISTS: &str = r#"let none; let dirs "a" "b $c"; let mixed "{{inputs}}" "z"; let v 1"#;

#[test]
fn dots_repeat_the_word_around_a_list() {
    for (argument, expected) in [
        ("-I{{dirs}}", "-Ia b $c"),
        ("-I{{dirs...}}", "-Ia|-Ib $c"),
        ("{{ dirs... }}/é{{v}}", "a/é1|b $c/é1"),
        (
            "-O2 -I{{dirs...}} -L{{dirs...}}",
            "-O2 -Ia -Ib $c -La -Lb $c",
        ),
        ("{{out}}:{{inputs...}}:", "o:x 1:|o:y:"),
        ("-f{{mixed...}}", "-fx 1|-fy|-fz"),
    ] {
        let source =
            format!("{LISTS}; build t {{ inputs i; run p \"{argument}\" \"-I{{{{none...}}}}\"; }}");
        assert_eq!(command(&source, ""), format!("p|{expected}"));
    }
}

#[test]
fn a_repeated_word_stays_text_in_a_script() {
    for (words, expected) in [
        ("-I{{dirs...}} -I{{none...}};", "<-Ia><-Ib $c>"),
        ("\"-O2 -I{{dirs...}}\"", "<-O2 -Ia -Ib $c>"),
        ("\"$(echo f={{inputs...}})\"", "<f=x 1 f=y>"),
    ] {
        let source = format!("{LISTS}; build t {{ inputs i; sh #\"printf '<%s>' {words} \"#; }}");
        assert_eq!(command(&source, ""), expected);
    }
    for script in [
        "ls {{dirs...}}/*.c",
        "$x{{dirs...}}",
        "{{dirs...}}/{{dirs...}}",
    ] {
        assert!(read(format!("{LISTS}; build t {{ sh \"{script}\"; }}")).is_err());
    }
}

#[test]
fn the_last_case_that_matches_wins_over_the_default() {
    let source = r#"
        let flags "-O2"
        let special "b.c" "c.c"
        test "t" {
            each "*.c"
            let flags "{{flags}}" "-g" for="{{special}}"
            let flags for="./c.c"
            let defines "A" "B" for="a.c"
            let all "{{flags}}" "-D{{defines...}}"
            run "cc" "{{all}}"
        }"#;
    let commands = ["a.c", "b.c", "c.c", "d.c"].map(|file| command(source, file));
    assert_eq!(commands, ["cc|-O2|-DA|-DB", "cc|-O2|-g", "cc", "cc|-O2"]);
}
