//! `include`.

use graph_kdl::{Diagnostic, Package, parse};

const FILES: [(&str, &str); 6] = [
    (
        "base.kdl",
        r#"let cc "cc"; let compile "{{cc}}" "-c"; template t { build a { run "{{compile}}"; }; }"#,
    ),
    (
        "debug.kdl",
        r#"include "base.kdl"; let compile "{{compile}}" "-g""#,
    ),
    ("also.kdl", r#"include "./base.kdl"; let cc "tcc""#),
    ("rival.kdl", r#"let cc "gcc""#),
    ("loop.kdl", r#"include "loop.kdl""#),
    ("target.kdl", "group g"),
];

fn read(source: &str) -> Result<Package, Vec<Diagnostic>> {
    let files = FILES.map(|(path, text)| (path.into(), parse(path, text.as_bytes()).unwrap()));
    crate::read_among(source, &files.into())
}

#[test]
fn a_files_own_declarations_win_over_those_that_it_includes() {
    for (source, command) in [
        (r#"include "base.kdl"; t"#, "cc -c"),
        (
            r#"let cc "clang"; include "base.kdl" "rival.kdl"; t"#,
            "clang -c",
        ),
        (
            r#"include "debug.kdl" "also.kdl" "base.kdl"; t"#,
            "cc -c -g",
        ),
        (
            r#"let mode "debug"; include "{{mode}}.kdl"; let compile "{{compile}}" "-s"; t"#,
            "cc -c -g -s",
        ),
        (
            r#"template t { build b { run "own"; }; }; include "base.kdl"; t"#,
            "own",
        ),
        (
            r#"include "absent.kdl" "base.kdl" optional=#true; t"#,
            "cc -c",
        ),
    ] {
        let package = read(source).expect(source);
        assert_eq!(package.targets[0].recipe.texts()[0].to_string(), command);
    }
}

#[test]
fn a_wrong_include_is_one_error_in_the_file_at_fault() {
    for (files, file, message) in [
        ("absent.kdl", "graph.kdl", "there is no file `absent.kdl`"),
        (
            "base.kdl rival.kdl",
            "rival.kdl",
            "two included files declare `cc`",
        ),
        ("loop.kdl", "loop.kdl", "`loop.kdl` includes itself"),
        (
            "base.kdl target.kdl",
            "target.kdl",
            "`group` cannot stand in an included file",
        ),
    ] {
        let errors = read(&format!("include {files}; t")).unwrap_err();
        let found = Vec::from_iter(
            errors
                .iter()
                .map(|it| (it.span.file.as_deref(), &*it.message)),
        );
        assert_eq!(found, [(Some(file), message)]);
    }
}
