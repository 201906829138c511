//! A first `graph.kdl` for a project that has a build system: one target that runs it.

use crate::failure::Failure;
use std::path::Path;
use std::{env, fs};

const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

const CMAKE: &str = r#"cmake -S . -B {{out}} -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON {{options}}
cmake --build {{out}} -j
# Keep the products, and not CMake's own files.
find {{out}}/ \( -name 'CMake*' -o -name '*.cmake' -o -name Makefile \) -prune -exec rm -r {} +"#;

const MESON: &str = r#"meson setup {{options}} {{out}}
meson compile -C {{out}}
# Keep the products, and not Meson's own files.
find {{out}}/ -mindepth 1 \( -name 'meson-*' -o -name '*.p' -o -name '*.ninja*' \) -prune -exec rm -r {} +"#;

const AUTOMAKE: &str = r#"./configure --prefix=/ {{options}}
make -j
make install DESTDIR="$PWD"/{{out}}"#;

/// Nothing says what a Makefile makes, or that it can install.
const LIST_SOURCES: &str = r#"files() { find . -path ./graph-out -prune -o ! -type d ! -name '*.[od]' -print | sort; }
files >"$TMPDIR/sources""#;
const KEEP_NEW_FILES: &str = r#"# Keep each new file. If you know the products, copy just those.
files | comm -13 "$TMPDIR/sources" - | xargs -rd '\n' cp -P --parents -t {{out}}"#;

/// A build system, and how to run it.
pub(super) struct Wrapper {
    pub name: &'static str,
    /// Those that it cannot run without.
    tools: Vec<&'static str>,
    /// An example for the variable `options`.
    option: &'static str,
    script: Vec<&'static str>,
}

/// Of several build systems, the first that is installed. One that generates a Makefile goes
/// before make.
pub(super) fn find() -> Result<Option<Wrapper>, Failure> {
    let has = |file: &str| Path::new(file).is_file();
    let wrapper = |name, tools: &[_], option, script: &[_]| Wrapper {
        name,
        tools: tools.to_vec(),
        option,
        script: script.to_vec(),
    };
    let mut found = Vec::new();
    if has("CMakeLists.txt") {
        let option = "-DCMAKE_BUILD_TYPE=Release";
        found.push(wrapper("CMake", &["cmake", "make"], option, &[CMAKE]));
    }
    if has("meson.build") {
        let option = "--buildtype=release";
        found.push(wrapper("Meson", &["meson", "ninja"], option, &[MESON]));
    }
    // One that git ignores is not among the inputs.
    let planner = crate::root::planner_for(&[])?.0;
    let has_configure = !planner.matching("{configure}")?.is_empty();
    if has_configure || has("configure.ac") {
        let script: &[_] = match has("Makefile.am") {
            true => &[AUTOMAKE],
            false => &[
                "./configure {{options}}",
                LIST_SOURCES,
                "make",
                KEEP_NEW_FILES,
            ],
        };
        let mut configure = wrapper("configure", &["make"], "--disable-shared", script);
        if !has_configure {
            configure.tools.push("autoreconf");
            configure.script.insert(0, "autoreconf --force --install");
        }
        found.push(configure);
    }
    if let Some(makefile) = MAKEFILES.into_iter().find(|file| has(file)) {
        let script = [LIST_SOURCES, "make {{options}}", KEEP_NEW_FILES];
        let mut make = wrapper("make", &["make"], "CFLAGS=-O2", &script);
        let text = fs::read(makefile)?;
        if (text.split(|&byte| byte == b'\n')).any(|line| line.starts_with(b"clean:")) {
            // Products of an earlier `make` that git does not ignore would pass for sources.
            make.script.insert(0, "make clean >/dev/null 2>&1 || true");
        }
        found.push(make);
    }
    let usable = found.iter().position(|it| it.missing_tool().is_none());
    Ok(found.into_iter().nth(usable.unwrap_or(0)))
}

fn is_installed(program: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    graph_tools::search(program, &path.to_string_lossy()).is_some()
}

impl Wrapper {
    pub(super) fn missing_tool(&self) -> Option<&'static str> {
        self.tools.iter().copied().find(|tool| !is_installed(tool))
    }

    pub(super) fn target_file(&self) -> String {
        let Self { name, option, .. } = self;
        let compilers = ["cc", "c++"].into_iter().filter(|it| is_installed(it));
        let tools = self.tools.iter().copied().chain(compilers);
        let tools = String::from_iter(tools.map(|tool| format!(" {tool:?}")));
        let lines = self.script.iter().flat_map(|part| part.lines());
        let script = String::from_iter(lines.map(|line| format!("        {line}\n")));
        format!(
            r##"default "//:all"

// For {name}, as in `graph options={option}`.
let options

build "all" {{
    about "The project, built by {name} in a private copy of the sources"
    inputs "**"
    writable-inputs
    // These come from your PATH. All other programs are the system's.
    tools{tools}
    sh #"""
{script}        """#
}}
"##
        )
    }
}
