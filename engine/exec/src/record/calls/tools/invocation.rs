//! Reads a tool's command line: whether it is a call, and what it works on.

use super::{C_SOURCES, CMAKE_MODES, CallTool, PROBE_OPTIONS};
use crate::Compile;
use crate::access::within;
use graph_action::layout::{join, normalize, split};
use graph_tools::without_target_and_version;
use graph_trace::CommandLine;
use std::collections::BTreeMap;

/// A tool's command line.
pub(crate) struct Invocation {
    pub tool: CallTool,
    pub program: String,
    pub args: Vec<String>,
    /// Those, [spelt out](super::spelt_out).
    pub options: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: String,
    /// The folders in which rustc finds crates by their hashes.
    dependency_folders: Vec<String>,
}

impl Invocation {
    /// `None` if this use of the tool is no call.
    pub(crate) fn new(
        tool: CallTool,
        program: &str,
        line: &CommandLine,
        cwd: String,
    ) -> Option<Self> {
        let text = |bytes: &Vec<u8>| String::from_utf8(bytes.clone()).ok();
        let args: Vec<String> = line.args.iter().map(text).collect::<Option<_>>()?;
        let variable = |bytes| {
            text(bytes)?
                .split_once('=')
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
        };
        let env: BTreeMap<_, _> = line.env.iter().map(variable).collect::<Option<_>>()?;
        let options = super::spelt_out(&cwd, &args);
        let has = |wanted: &[&str]| args.iter().any(|arg| wanted.contains(&&**arg));
        let tool = match (tool, split(program).1) {
            (CallTool::Shell, _)
                if args
                    .get(1)
                    .is_some_and(|it| split(it).1 == "configure" && !it.starts_with('-')) =>
            {
                CallTool::Configure
            }
            (CallTool::Configure, "cmake")
                if args.iter().any(|arg| {
                    CMAKE_MODES.iter().any(|it| arg.starts_with(it))
                        && !arg.starts_with("--install-")
                }) =>
            {
                return None;
            }
            (CallTool::Configure, "meson") if !has(&["setup"]) => return None,
            // What it extracts may get the times that the archive has.
            (CallTool::Binutil, name)
                if without_target_and_version(name).1 == "ar"
                    && options.iter().skip(1).any(|it| may_ask_to_extract(it)) =>
            {
                return None;
            }
            (CallTool::BuildScript, _) if !env.contains_key("OUT_DIR") => return None,
            (CallTool::TestProgram, _) if !env.contains_key(graph_cargo::TEST_VARIABLE) => {
                return None;
            }
            (CallTool::Shell, _) => return None,
            _ => tool,
        };
        let (mut dependency_folders, mut others) = (Vec::new(), Vec::new());
        for (before, arg) in args.iter().zip(args.iter().skip(1)) {
            let value = arg.strip_prefix("-L").or((before == "-L").then_some(arg));
            match value.map(|it| it.split_once('=').unwrap_or(("", it))) {
                Some(("dependency", folder)) => dependency_folders.push(absolute(&cwd, folder)),
                Some((_, folder)) if !folder.is_empty() => others.push(absolute(&cwd, folder)),
                _ => {}
            }
        }
        // Libraries are sought there by name too.
        dependency_folders.retain(|it| !others.contains(it));
        Some(Self {
            tool,
            program: program.to_owned(),
            options,
            args,
            env,
            cwd,
            dependency_folders,
        })
    }

    /// What is in such a folder depends on the schedule. A crate that is found there is opened.
    pub(crate) fn searches_by_hash(&self, folder: &str) -> bool {
        self.dependency_folders.iter().any(|it| it == folder)
    }

    pub(super) fn has_option(&self, starts: &[&str]) -> bool {
        self.options
            .iter()
            .skip(1)
            .any(|arg| starts.iter().any(|start| arg.starts_with(start)))
    }

    pub(super) fn value_of(&self, option: &str) -> Option<&str> {
        self.args
            .iter()
            .skip_while(|arg| *arg != option)
            .nth(1)
            .map(String::as_str)
    }

    pub(super) fn source(&self) -> Option<&str> {
        let is_source = |arg: &&String| {
            arg.rsplit_once('.')
                .is_some_and(|it| C_SOURCES.contains(&it.1))
        };
        self.args[1..]
            .iter()
            .filter(|it| !it.starts_with('-'))
            .find(is_source)
            .map(String::as_str)
    }

    /// It only asks what the tool is or can do.
    pub(crate) fn is_probe(&self) -> bool {
        let compiles_nothing =
            self.args.iter().any(|arg| arg == "/dev/null") && self.source().is_none();
        // rustc prints the last two as it compiles.
        let ends = [".rs", "native-static-libs", "link-args"];
        let is_rust =
            |arg: &String| ends.iter().any(|it| arg.ends_with(it)) || arg.starts_with("--emit");
        let only_asks = self.has_option(PROBE_OPTIONS)
            && self.source().is_none()
            && !self.options.iter().any(is_rust);
        self.tool.is_compiler_or_binutil()
            && (only_asks || compiles_nothing || self.args[1..] == ["-v"])
    }

    /// Whether it makes code of a C source that comes through its standard input.
    pub(crate) fn compiles_its_input(&self) -> bool {
        let reads_it = |pair: &[String]| pair[0] != "-o" && pair[1] == "-";
        self.tool == CallTool::Cc
            && self.args.windows(2).any(reads_it)
            && !self.has_option(&["-E"])
            && !self.is_probe()
    }

    /// Whether it is a `configure` in another language than the shell's, which can tell more of a
    /// file without starting a program.
    pub(crate) fn is_foreign_script(&self) -> bool {
        split(&self.program).1 == "configure"
            && CallTool::of(&[&self.args[0]; 2].map(String::clone)) != CallTool::Shell
    }

    /// It loads a plug-in or a further library, or behaves as a tool of Windows does.
    pub(crate) fn may_read_any_variable(&self) -> bool {
        let name = split(&self.args[0]).1;
        self.tool == CallTool::Cc && super::loads_a_plug_in(&self.options)
            || ["LD_PRELOAD", "LD_AUDIT"]
                .iter()
                .any(|it| self.env.contains_key(*it))
            || self.has_option(&["--driver-mode=cl", "-flavor"])
            || name.starts_with("clang-cl")
            || name.starts_with("lld-link")
    }

    pub(crate) fn name(&self, work: &str) -> String {
        let tool = split(&self.args[0]).1;
        let short = |path: &str| {
            within(work, &absolute(&self.cwd, path))
                .unwrap_or(split(path).1)
                .to_owned()
        };
        let subject = match self.tool {
            CallTool::Rustc => self.value_of("--crate-name").map(str::to_owned),
            CallTool::BuildScript => {
                return format!(
                    "build script of {}",
                    self.env.get("CARGO_PKG_NAME").map_or("a crate", |it| it)
                );
            }
            CallTool::TestProgram => {
                return format!("test {}", tool.rsplit_once('-').map_or(tool, |it| it.0));
            }
            CallTool::Configure => {
                return if tool.ends_with("sh") {
                    "configure"
                } else {
                    split(&self.program).1
                }
                .to_owned();
            }
            _ => {
                let archive = || {
                    self.args[1..]
                        .iter()
                        .find(|it| it.ends_with(".a"))
                        .map(String::as_str)
                };
                self.source()
                    .or(self.value_of("-o"))
                    .or_else(archive)
                    .map(short)
            }
        };
        subject.map_or(tool.to_owned(), |subject| format!("{tool} {subject}"))
    }

    /// For a compilation database, with a private copy's paths leading back to the root.
    pub(crate) fn compile(&self, work: &str, root: &str) -> Option<Compile> {
        (self.tool == CallTool::Cc && self.source().is_some() && !self.is_probe()).then(|| {
            Compile {
                folder: self.cwd.replace(work, root),
                args: self
                    .args
                    .iter()
                    .map(|arg| arg.replace(work, root))
                    .collect(),
            }
        })
    }
}

/// `ar` takes its operation as a letter among others, with or without a dash.
fn may_ask_to_extract(arg: &str) -> bool {
    arg.contains('x') && arg.bytes().all(|it| it.is_ascii_alphabetic() || it == b'-')
}

fn absolute(cwd: &str, path: &str) -> String {
    normalize(&if path.starts_with('/') {
        path.to_owned()
    } else {
        join(cwd, path)
    })
}
