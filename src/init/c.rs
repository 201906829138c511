//! A first `graph.kdl` for the C and C++ sources beneath the current folder.

use crate::failure::Failure;
use graph_kdl::Pattern;
use graph_plan::layout::{on_disk, split};
use graph_plan::{Disk, Glob, Planner, Tree};
use std::collections::BTreeSet;
use std::sync::Arc;

const SOURCES: [&str; 4] = ["c", "cc", "cpp", "cxx"];
/// Headers, and the fragments that sources include as if they were.
const HEADERS: [&str; 6] = ["h", "hh", "hpp", "hxx", "inc", "def"];

/// `None` if there are no sources.
pub(super) fn start() -> Result<Option<String>, Failure> {
    let disk = Arc::new(Disk::new(crate::root::current()?));
    let planner = Planner::new(disk.clone(), Default::default());
    let wanted = format!("**/*.{{{},{}}}", SOURCES.join(","), HEADERS.join(","));
    let files = planner.matching(&wanted)?;
    let (sources, headers): (Vec<&str>, Vec<&str>) =
        (files.iter().map(String::as_str)).partition(|file| SOURCES.contains(&extension(file)));
    let mut project = Project {
        headers,
        ..Project::default()
    };
    let names: BTreeSet<&str> = sources.iter().map(|file| split(file).1).collect();
    for file in sources {
        let bytes = disk.read(file)?.unwrap_or_default();
        let code = String::from_utf8_lossy(&bytes);
        let included = || code.lines().filter_map(include);
        let is_main = code.lines().any(defines_main);
        if !is_main && included().filter(|it| names.contains(split(it).1)).count() > 1 {
            project.amalgamations.push(file);
            continue;
        }
        project.sources.push(file);
        project.mains.extend(is_main.then_some(file));
        project.included.extend(included().map(str::to_owned));
    }
    Ok((!project.sources.is_empty()).then(|| project.target_file()))
}

#[derive(Default)]
struct Project<'p> {
    sources: Vec<&'p str>,
    headers: Vec<&'p str>,
    /// The sources that each make a program. All others make a library that those share.
    mains: Vec<&'p str>,
    /// Sources that only include others, and so would define everything twice.
    amalgamations: Vec<&'p str>,
    /// The names after `#include`.
    included: BTreeSet<String>,
}

impl Project<'_> {
    fn target_file(&self) -> String {
        let is_c = self.sources.iter().all(|file| extension(file) == "c");
        let linker = if is_c { "cc" } else { "c++" };
        let folders = self.include_folders().into_iter();
        let flags: String = folders
            .map(|it| format!(" {}", quoted(&format!("-I{it}"))))
            .collect();
        let excluded = self
            .amalgamations
            .iter()
            .map(|it| format!("!{}", Glob::escape(it)));
        let inputs: Vec<String> = self
            .includable()
            .into_iter()
            .chain(excluded)
            .map(|it| quoted(&it))
            .collect();
        let inputs = match inputs.is_empty() {
            true => r#"// inputs "**/*.h""#.to_owned(),
            false => format!("inputs {}", inputs.join(" ")),
        };
        let mut text = format!(
            r#"// `graph cflags="-O0 -g"` overrides a variable, as with make.
let cflags "-O2" "-Wall"
let includes{flags} list=#true
let libraries "-lm" list=#true

build "objects" {{
    about "Each source, compiled"
    each {each}
    {inputs}
    outputs "{{{{file}}}}.o"
    run "cc" "{{{{cflags}}}}" "{{{{includes}}}}" "-c" "{{{{file}}}}" "-o" "{{{{out}}}}/{{{{file}}}}.o"
}}
"#,
            each = quoted(&glob_over(&self.sources).unwrap_or_default()),
        );
        let has_library = self.sources.len() > self.mains.len();
        if has_library {
            text += r#"
build "library" {
    about "The objects, archived; the linker takes from it only what a program lacks"
    run "ar" "qcs" "{{out}}/library.a" "{{:objects/**/*.o}}"
}
"#;
        }
        let library = if has_library {
            r#" "{{:library/library.a}}""#
        } else {
            ""
        };
        let mut taken = BTreeSet::from(["objects", "library"].map(str::to_owned));
        for main in &self.mains {
            let name = program_name(main, &mut taken);
            // A brace would end the mention, so any one character stands for it.
            let object = Glob::escape(main).replace("[{]", "?").replace("[}]", "?");
            let object = format!("{:?}", ["{{:objects/", &object, ".o}}"].concat());
            text += &format!(
                r#"
build "{name}" {{
    about {about}
    run "{linker}" "{{{{cflags}}}}" {object}{library} "{{{{libraries}}}}" "-o" "{{{{out}}}}/{name}"
}}
"#,
                about = quoted(&format!("The program of {main}")),
            );
        }
        text
    }

    /// The headers, and any source that another includes.
    fn includable(&self) -> Vec<String> {
        let is_included =
            |file: &&&str| (self.included.iter()).any(|name| split(name).1 == split(file).1);
        let sources: Vec<&str> = self.sources.iter().filter(is_included).copied().collect();
        [&self.headers, &sources]
            .into_iter()
            .filter_map(|files| glob_over(files))
            .collect()
    }

    /// The folders from which an `#include` leads to a header.
    fn include_folders(&self) -> BTreeSet<&str> {
        let mut folders = BTreeSet::new();
        for header in &self.headers {
            let tails = header
                .match_indices('/')
                .map(|(at, _)| (&header[..at], &header[at + 1..]));
            let found = tails
                .chain([("", *header)])
                .filter(|(_, name)| self.included.contains(*name));
            folders.extend(found.map(|(folder, _)| on_disk(folder)));
        }
        folders
    }
}

fn extension(file: &str) -> &str {
    file.rsplit('.').next().unwrap_or_default()
}

/// Takes these files, and those like them that come later.
fn glob_over(files: &[&str]) -> Option<String> {
    let extensions: BTreeSet<&str> = files.iter().map(|file| extension(file)).collect();
    match Vec::from_iter(extensions)[..] {
        [] => None,
        [only] => Some(format!("**/*.{only}")),
        ref several => Some(format!("**/*.{{{}}}", several.join(","))),
    }
}

fn defines_main(line: &str) -> bool {
    let name = line.strip_prefix("int").or(line.strip_prefix("void"));
    let rest = name.map_or(line, str::trim_start).strip_prefix("main");
    rest.is_some_and(|rest| rest.trim_start().starts_with('('))
}

fn include(line: &str) -> Option<&str> {
    let directive = line.trim_start().strip_prefix('#')?.trim_start();
    directive
        .strip_prefix("include")?
        .split(['"', '<', '>'])
        .nth(1)
}

/// After the file, or for a `main.c` after its folder or the project's.
fn program_name(file: &str, taken: &mut BTreeSet<String>) -> String {
    let project = std::env::current_dir().unwrap_or_default();
    let project = project.file_name().and_then(|name| name.to_str());
    let stem = file.rsplit_once('.').map_or(file, |(stem, _)| stem);
    let is_fit = |name: &&str| {
        !["main", "src"].contains(name)
            && matches!(Pattern::parse(name, None), Ok(Pattern::Name(_)))
    };
    let base = stem
        .rsplit('/')
        .chain(project)
        .find(is_fit)
        .unwrap_or("app");
    let numbered = (2..).map(|number| format!("{base}-{number}"));
    let mut names = [base.to_owned()].into_iter().chain(numbered);
    names
        .find(|name| taken.insert(name.clone()))
        .unwrap_or_default()
}

/// As a KDL string in which `{{` stays text.
fn quoted(text: &str) -> String {
    format!("{:?}", text.replace("{{", r#"{{"{{"}}"#))
}
