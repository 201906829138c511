use crate::project::Project;
use serde_json::Value;

fn commands(project: &Project, arguments: &str) -> Vec<String> {
    let database = project
        .graph(&format!("compdb {arguments}"))
        .exits(0)
        .json();
    let line = |entry: &Value| {
        assert_eq!(entry["directory"], project.root.to_str().unwrap());
        let words = entry["arguments"].as_array().unwrap().iter();
        let words: Vec<_> = words.map(|word| word.as_str().unwrap()).collect();
        format!("{}: {}", entry["file"].as_str().unwrap(), words.join("|"))
    };
    database.as_array().unwrap().iter().map(line).collect()
}

#[test]
fn run_and_sh_lines_are_known_without_a_build() {
    let project = Project::new(
        r#"
        let flags "-O2" "-DWHO=\"a $b\""
        build "made" { each "*.y"; outputs "{{stem}}.c"; sh "touch {{out}}/{{stem}}.c"; }
        build "parsers" {
            each "{{:made/*.c}}"
            outputs "{{stem}}.o"
            run "ccache" "arm-none-eabi-gcc-13" "-c" "{{file}}" "-o" "{{out}}/{{stem}}.o"
        }
        build "app" {
            inputs "*.c"
            sh """
                echo cc no.c; cc {{flags}} -I{{:made}} \\
                    {{inputs}} {{:parsers/*.o}} -o {{out}}/app 2> errors.c && strip {{out}}/app
                cc $(pkg-config --cflags x) unknown.c
                cd sub && cc elsewhere.c
                """
        }
        "#,
    );
    project
        .write("calc.y", "")
        .write("a.c", "")
        .write("b c.c", "");
    let app = "cc|-O2|-DWHO=\"a $b\"|-Igraph-out/made|a.c|b c.c|graph-out/parsers/calc.o|-o|graph-out/app/app";
    let parser = "graph-out/made/calc.c: arm-none-eabi-gcc-13|-c|graph-out/made/calc.c|-o|graph-out/parsers/calc.o";
    assert_eq!(
        commands(&project, ""),
        [
            parser.into(),
            format!("a.c: {app}"),
            format!("b c.c: {app}")
        ]
    );
    assert_eq!(commands(&project, "parsers"), [parser]);
    assert!(!project.path("graph-out").exists());
}

#[test]
fn undeclared_outputs_are_known_after_a_build_and_the_commands_work() {
    let project = Project::new(
        r#"
        build "made" { sh "echo 'int x;' > {{out}}/x.c"; }
        build "objects" { each "{{:made/*.c}}"; outputs "{{stem}}.o"; run "cc" "-c" "{{file}}" "-o" "{{out}}/{{stem}}.o"; }
        "#,
    );
    assert!(commands(&project, "").is_empty());
    project.build("");
    project.graph("-C graph-out compdb -o db.json").exits(0);
    let database: Value = serde_json::from_str(&project.read("graph-out/db.json")).unwrap();
    let words: Vec<String> = serde_json::from_value(database[0]["arguments"].clone()).unwrap();
    let object = project.path(database[0]["output"].as_str().unwrap());
    std::fs::remove_file(&object).unwrap();
    assert!(
        project
            .program(&words[0])
            .args(&words[1..])
            .status()
            .unwrap()
            .success()
    );
    assert!(object.is_file());
}
