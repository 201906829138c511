//! What the manual shows is real.

use crate::project::{Project, Ran};
use graph_kdl::{Overrides, RootFile};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

fn files_beneath(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let sources = paths.filter(|path| !path.ends_with("graph-out") && !path.ends_with("target"));
    sources
        .flat_map(|path| match path.is_dir() {
            true => files_beneath(&path),
            false => vec![path],
        })
        .collect()
}

/// A copy of an example, which has no mistakes and is laid out as `graph fmt` would.
fn example(name: &str) -> Project {
    let (project, folder) = (Project::empty(), Path::new("docs/examples").join(name));
    for file in files_beneath(&folder) {
        project.write(
            file.strip_prefix(&folder).unwrap(),
            fs::read(&file).unwrap(),
        );
    }
    let checked = project.graph("check").exits(0);
    assert!(
        checked.stderr.ends_with("no errors\n"),
        "{}",
        checked.stderr
    );
    project.graph("fmt --check").exits(0);
    project
}

/// An example as 0.1.0 had it. Only its `graph.kdl` has changed since.
fn first_version_of(name: &str) -> Project {
    let (project, file) = (
        example(name),
        format!("tests/cli/fixtures/examples-0.1.0/{name}.kdl"),
    );
    project.write("graph.kdl", fs::read(file).unwrap());
    project
}

#[test]
fn the_c_project_compiles_only_what_reads_a_changed_header() {
    try_c_project(&example("c-project"));
}

#[test]
fn the_wrapped_makefile_leaves_its_sources_clean() {
    try_wrapped_makefile(&example("wrapped-makefile"));
}

#[test]
fn the_examples_of_the_first_release_still_work() {
    try_c_project(&first_version_of("c-project"));
    try_wrapped_makefile(&first_version_of("wrapped-makefile"));
}

fn try_c_project(project: &Project) {
    project.graph("test").exits(0);
    project
        .graph("run convert -- 3 km m")
        .exits(0)
        .says("3000 m");
    // The headers, main.c and the link.
    assert_eq!(project.build("version=2.0"), 3);
    project.graph("run convert version=2.0").says("convert 2.0");
    assert_eq!(project.build(""), 0);
}

fn try_wrapped_makefile(project: &Project) {
    project.graph("test").exits(0);
    assert_eq!(files_beneath(&project.path("vendor")).len(), 3);
    project.write("main.c", "int main(void) { return 0; }\n");
    assert_eq!(project.build(""), 1);
}

#[test]
fn the_python_step_runs_for_the_file_that_changed() {
    let project = example("python-step");
    project.graph("test").exits(0);
    assert_eq!(project.build(""), 3);
    project.write("data/roof.csv", "hour,celsius\n6,-2\n14,4\n");
    assert_eq!(project.build(""), 2);
    assert_eq!(
        project.read("graph-out/report/report.md"),
        "- cellar: from 11 to 13.5\n- roof: from -2 to 4\n"
    );
}

#[test]
fn the_cmake_project_keeps_only_what_it_installs() {
    let project = example("cmake");
    project.graph("test").exits(0);
    assert_eq!(files_beneath(&project.path("graph-out/square")).len(), 1);
    assert_eq!(project.build(""), 0);
}

#[test]
fn the_venv_is_not_made_again_for_an_edited_test() {
    const WHEEL: &str = r#"
import zipfile
with zipfile.ZipFile("wheels/answer-1-py3-none-any.whl", "w") as wheel:
    wheel.writestr("answer.py", "VALUE = 42")
    wheel.writestr("answer-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: answer\nVersion: 1")
    wheel.writestr("answer-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
    wheel.writestr("answer-1.dist-info/RECORD", "")
"#;
    let project = example("venv");
    project.write(
        "requirements.txt",
        "--no-index\n--find-links wheels\nanswer",
    );
    fs::create_dir(project.path("wheels")).unwrap();
    let packed = project.program("python3").args(["-c", WHEEL]).output();
    Ran::from(packed.unwrap()).exits(0);
    for (value, code, executed) in [(42, 0, 2), (43, 1, 1)] {
        let test = format!(
            "import answer, unittest\nclass T(unittest.TestCase):\n def test(self): assert answer.VALUE == {value}"
        );
        project.write("tests/test_settings.py", test);
        let ran = project.graph("test --json").exits(code);
        assert_eq!(ran.executed(), executed);
    }
}

#[test]
fn the_coverage_report_marks_the_line_that_no_test_runs() {
    let project = example("coverage");
    project.build("");
    let report = project.read("graph-out/report/coverage.txt");
    let unrun = Vec::from_iter(report.lines().filter(|line| line.contains("#####")));
    assert!(
        matches!(unrun[..], [line] if line.contains("return -1")),
        "{report}"
    );
    project.graph("test cflags=-O2").exits(0);
}

fn pages() -> impl Iterator<Item = PathBuf> {
    let entries = [".", "docs"]
        .into_iter()
        .flat_map(|folder| fs::read_dir(folder).unwrap());
    (entries.map(|entry| entry.unwrap().path()))
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
}

/// The fenced blocks of one language.
fn blocks<'t>(page: &'t str, language: &str) -> Vec<&'t str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

/// A block as the text around it tells the reader to use it.
fn in_context(block: &str) -> String {
    let block = block.replace("sha256=\"…\"", &format!("sha256=\"{}\"", "0".repeat(64)));
    match block.split_whitespace().next() {
        Some("script") => format!("test t {{\npty cat\n{block}}}"),
        Some("guest") => [include_str!("../../guests/prepare.kdl"), &block].concat(),
        _ => block,
    }
}

#[test]
fn every_kdl_block_of_the_manual_is_a_valid_file() {
    let (mut read, mut mistakes) = (0, Vec::new());
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        // A block that begins with its path can be included.
        let named = blocks(&text, "kdl").into_iter().filter_map(|block| {
            let path = block.lines().next()?.strip_prefix("// ")?;
            Some((path.into(), graph_kdl::parse(path, block.as_bytes()).ok()?))
        });
        let files = BTreeMap::<String, _>::from_iter(named);
        for block in blocks(&text, "kdl") {
            let lower = || {
                let document = graph_kdl::parse("graph.kdl", in_context(block).as_bytes())?;
                let root = RootFile::load(Some(&document), &Overrides::new(), &files)?;
                root.load_package("", &document, &files, drop)
            };
            let errors = lower().err().into_iter().flatten();
            mistakes.extend(errors.map(|error| format!("{}: {error} in\n{block}", page.display())));
            read += 1;
        }
    }
    assert!(read > 0 && mistakes.is_empty(), "{}", mistakes.join("\n"));
}

#[test]
fn the_tutorial_can_be_followed() {
    let page = fs::read_to_string("docs/tutorial.md").unwrap();
    let project = Project::new(&blocks(&page, "kdl").concat());
    for block in blocks(&page, "c") {
        let name = block.strip_prefix("// ").unwrap().lines().next().unwrap();
        project.write(name, block);
    }
    project.graph("test").exits(0);
    project
        .graph("run hello -- you")
        .exits(0)
        .says("Hello, you!");
    let users = project.graph("query 'rdeps(owners(src/greet.c))'").exits(0);
    assert!(page.contains(&users.stdout) && users.stdout.contains("//:greets"));
}

/// Whether a page has a heading that GitHub gives this anchor.
fn has_heading(page: &Path, anchor: &str) -> bool {
    let text = fs::read_to_string(page).unwrap().to_lowercase();
    let mut headings = text.lines().filter(|line| line.starts_with('#'));
    headings.any(|line| {
        let words = line.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        words.trim().replace(' ', "-") == anchor
    })
}

#[test]
fn every_link_of_the_manual_leads_somewhere() {
    let (mut followed, mut broken) = (0, Vec::new());
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let prose = text.split('`').step_by(2).collect::<String>();
        let links = prose
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let file = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            if !file.exists() || !anchor.is_empty() && !has_heading(&file, anchor) {
                broken.push(format!("{}: {link}", page.display()));
            }
            followed += 1;
        }
    }
    assert!(followed > 0 && broken.is_empty(), "{broken:#?}");
}
