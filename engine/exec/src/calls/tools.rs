//! All that is known of particular tools: which are calls, and what would spoil their hits.

use crate::access::within;
use crate::record::Folders;
use crate::{Compile, SYSTEM_PATH};
use graph_action::layout::{join, normalize, split};
use graph_cache::Digest;
use graph_tools::without_target_and_version;
use graph_trace::CommandLine;
use memchr::memmem;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::{fs, path::Path};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum CallTool {
    Rustc,
    /// A driver for C or C++, with the compiler, assembler and linker that it starts.
    Cc,
    /// An assembler, a linker or an archiver.
    Binutil,
    BuildScript,
    /// One that a `cargo "test"` step starts.
    TestProgram,
    Configure,
    Cargo,
    Make,
    Ninja,
    /// It asks for an io_uring, and does as well without.
    ProbesIoUring,
    /// It may turn out to run a `configure`.
    Shell,
    #[default]
    Other,
}

/// By the name of the real file, less its target and version.
#[rustfmt::skip]
const NAMES: &[(CallTool, &[&str])] = &[
    (CallTool::Rustc, &["rustc"]),
    (CallTool::Cc, &["cc", "c++", "cpp", "gcc", "g++", "clang", "clang++"]),
    (CallTool::Binutil, &["as", "ld", "ld.bfd", "ld.gold", "ld.lld", "lld", "mold", "ar", "ranlib"]),
    (CallTool::Configure, &["configure", "cmake", "meson"]),
    (CallTool::Cargo, &["cargo"]),
    (CallTool::Make, &["make", "gmake"]),
    (CallTool::Ninja, &["ninja"]),
    (CallTool::ProbesIoUring, &["node"]),
    (CallTool::Shell, &["sh", "dash", "bash"]),
];

/// The starts of the names of the variables that every compiler and linker may read. A plug-in, a
/// macro or a script may read any, and a Rust source those that its dep-info names.
#[rustfmt::skip]
const COMPILERS_VARIABLES: &[&str] = &[
    "PATH", "PWD", "LANG", "LC_", "LD", "GCC_", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH",
    "OBJC", "COMPILER_PATH", "LIBRARY_PATH", "LPATH", "COLLECT_", "GNUTARGET", "SOURCE_DATE_EPOCH",
    "DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES", "CCC_", "CLANG_", "LLVM_", "LLD_", "MOLD_",
    "SDKROOT", "MACOSX_", "ZERO_AR_DATE", "TERM", "NO_COLOR", "CLICOLOR", "RUSTC_", "RUST_TARGET",
    "RUST_MIN_STACK", "SYSROOT", "CLIPPY_", "UNSTABLE_RUSTDOC",
];
/// These differ from run to run, and say only how a call was started.
#[rustfmt::skip]
const INCIDENTAL_VARIABLES: &[&str] = &[
    "_", "SHLVL", "OLDPWD", "MAKELEVEL", "MFLAGS", "CARGO_MAKEFLAGS", "GRAPH_BUILDING", "GRAPH_HELD",
    graph_cargo::CHANNEL_VARIABLE,
];
/// After these, a C compiler runs code that is not its own.
const PLUG_IN_OPTIONS: &[&str] = &[
    "-fplugin",
    "-fpass-plugin",
    "-specs",
    "--specs",
    "-wrapper",
    "-Xclang",
];
const PROBE_OPTIONS: &[&str] = &[
    "--version",
    "-version",
    "-V",
    "-vV",
    "--help",
    "-dump",
    "-print",
    "--print",
];
const CMAKE_MODES: &[&str] = &[
    "--build",
    "--install",
    "-E",
    "-P",
    "--version",
    "--regenerate-during-build",
    "--check-build-system",
];
const C_SOURCES: &[&str] = &["c", "cc", "cpp", "cxx", "c++", "C", "m", "mm", "s", "S"];

/// A search of `PATH` that gets here has not found its program in the system's usual folders.
pub(crate) const PAST_SYSTEM_PROGRAMS: &str = "/usr/local/sbin/";

/// Whether it is a script of CMake's or Meson's that may ask for a file's size.
pub(super) fn asks_for_sizes(path: &str) -> bool {
    let is_script = ["CMakeLists.txt", ".cmake", "meson.build"];
    is_script.iter().any(|end| path.ends_with(end)) && {
        let mut text = fs::read(path).unwrap_or_default().to_ascii_lowercase();
        text.retain(|byte| !byte.is_ascii_whitespace());
        ["file(size", ".size("]
            .iter()
            .any(|call| memmem::find(&text, call.as_bytes()).is_some())
    }
}

/// The C library asks these about users and hosts, and they read no file of the action's.
pub(crate) fn is_name_service(socket: &Path) -> bool {
    let names = ["/run/nscd/", "/run/systemd/userdb/", "/sss/pipes/"];
    names
        .iter()
        .any(|name| socket.to_string_lossy().contains(name))
}

impl CallTool {
    /// From the path that a program was started by, and its real one.
    pub(crate) fn of([named, real]: &[String; 2]) -> Self {
        let (named, real) = (split(named).1, split(real).1);
        let (target, base) = without_target_and_version(real);
        // Such as `arm-none-eabi-` or `avr-`, but not the start of `gen-cpp`.
        let is_cross = target.matches('-').count() > 1
            || matches!(base, "gcc" | "g++" | "clang" | "clang++")
            || target.is_empty();
        match NAMES.iter().find(|(_, names)| names.contains(&base)) {
            _ if named.starts_with("build-script-") || named.starts_with("build_script_") => {
                Self::BuildScript
            }
            _ if real == "clippy-driver" => Self::Rustc,
            _ if real.starts_with("qemu-") => Self::ProbesIoUring,
            // A program of the user's may end in such a name, as `my-make` does.
            Some((tool, _))
                if base == real || is_cross && matches!(tool, Self::Cc | Self::Binutil) =>
            {
                *tool
            }
            _ => Self::Other,
        }
    }

    pub(crate) fn is_compiler(self) -> bool {
        matches!(self, Self::Rustc | Self::Cc | Self::Binutil)
    }

    /// Whether it tries so many paths that the tracer's preloaded library pays for its loading.
    pub(crate) fn searches_a_lot(self, program: &str) -> bool {
        matches!(self, Self::Rustc | Self::Cc | Self::Cargo)
            || matches!(split(program).1, "cc1" | "cc1plus" | "collect2" | "cmake")
    }

    /// It asks about this file only to see that it is there, and reads those that it uses.
    pub(crate) fn stats_only_to_look(self, path: &str) -> bool {
        let is_code = |extension| {
            C_SOURCES.contains(&extension) || matches!(extension, "h" | "hh" | "hpp" | "hxx" | "rs")
        };
        self == Self::Cargo
            || self == Self::Configure && path.rsplit_once('.').is_some_and(|it| is_code(it.1))
    }
}

/// A tool's command line.
pub(super) struct Invocation {
    pub tool: CallTool,
    pub program: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: String,
    /// The folders in which rustc finds crates by their hashes.
    dependency_folders: Vec<String>,
}

impl Invocation {
    /// `None` if this use of the tool is no call.
    pub(super) fn new(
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
                if has(CMAKE_MODES) || args.iter().any(|it| it.starts_with("--check-")) =>
            {
                return None;
            }
            (CallTool::Configure, "meson") if !has(&["setup"]) => return None,
            (CallTool::BuildScript, _) if !env.contains_key("OUT_DIR") => return None,
            (CallTool::TestProgram, _) if !env.contains_key(graph_cargo::TEST_VARIABLE) => {
                return None;
            }
            (CallTool::Shell, _) => return None,
            _ => tool,
        };
        let folders = args.iter().filter_map(|arg| {
            arg.strip_prefix("-L")
                .unwrap_or(arg)
                .strip_prefix("dependency=")
        });
        let dependency_folders = folders.map(|it| absolute(&cwd, it)).collect();
        Some(Self {
            tool,
            program: program.to_owned(),
            args,
            env,
            cwd,
            dependency_folders,
        })
    }

    /// What is in such a folder depends on the schedule. A crate that is found there is opened.
    pub(super) fn searches_by_hash(&self, folder: &str) -> bool {
        self.dependency_folders.iter().any(|it| it == folder)
    }

    fn has_option(&self, starts: &[&str]) -> bool {
        self.args[1..]
            .iter()
            .any(|arg| starts.iter().any(|start| arg.starts_with(start)))
    }

    fn value_of(&self, option: &str) -> Option<&str> {
        self.args
            .iter()
            .skip_while(|arg| *arg != option)
            .nth(1)
            .map(String::as_str)
    }

    fn source(&self) -> Option<&str> {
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
    pub(super) fn is_probe(&self) -> bool {
        let compiles_nothing =
            self.args.iter().any(|arg| arg == "/dev/null") && self.source().is_none();
        self.tool.is_compiler()
            && (self.has_option(PROBE_OPTIONS) || compiles_nothing || self.args[1..] == ["-v"])
    }

    pub(super) fn asks_the_processor(&self) -> bool {
        self.args.iter().any(|arg| arg.ends_with("=native"))
    }

    /// Whether it can be told to keep a folder out of `__FILE__`, which GCC learnt in version 8.
    fn maps_file_names(&self) -> bool {
        static KNOWN: Mutex<BTreeMap<String, bool>> = Mutex::new(BTreeMap::new());
        let knows = || {
            self.program.contains("clang")
                || memmem::find(
                    &fs::read(&self.program).unwrap_or_default(),
                    b"-ffile-prefix-map",
                )
                .is_some()
        };
        *KNOWN
            .lock()
            .entry(self.program.clone())
            .or_insert_with(knows)
    }

    fn names(&self, folder: &str) -> bool {
        self.args.iter().any(|arg| arg.contains(folder))
    }

    pub(super) fn loads_plug_ins(&self) -> bool {
        self.tool == CallTool::Cc && self.has_option(PLUG_IN_OPTIONS)
    }

    /// Each variable that can make a difference, as a key holds it.
    pub(super) fn variables(&self) -> impl Iterator<Item = (&str, String)> {
        let variables = self
            .env
            .iter()
            .filter(|(name, _)| !INCIDENTAL_VARIABLES.contains(&name.as_str()));
        variables.map(|(name, value)| {
            let value = match name.as_str() {
                "MAKEFLAGS" => {
                    let is_about_jobs =
                        |word: &&str| word.starts_with("-j") || word.starts_with("--jobserver");
                    Vec::from_iter(value.split(' ').filter(|it| !is_about_jobs(it))).join(" ")
                }
                // The rest is the caller's, and counts only for the programs that were sought there.
                "PATH" if self.tool.is_compiler() => value
                    .split_inclusive(SYSTEM_PATH)
                    .next()
                    .unwrap_or_default()
                    .to_owned(),
                _ => value.clone(),
            };
            (name.as_str(), value)
        })
    }

    /// The first folder with this program, of those that [`Self::variables`] leaves out of `PATH`.
    pub(super) fn later_folder_with(&self, program: &str) -> Option<&str> {
        let (_, later) = self.env.get("PATH")?.split_once(SYSTEM_PATH)?;
        let has_it = |folder: &&str| Path::new(&self.cwd).join(folder).join(program).exists();
        later.split(':').skip(1).find(has_it)
    }

    /// Those that it is taken to read before it has run.
    pub(super) fn usual_variables(&self) -> impl Iterator<Item = (&str, String)> {
        let is_clippy = self.program.ends_with("clippy-driver");
        self.variables().filter(move |(name, _)| {
            !self.tool.is_compiler()
                || COMPILERS_VARIABLES
                    .iter()
                    .any(|start| name.starts_with(start))
                || is_clippy && name.starts_with("CARGO_")
        })
    }

    /// Whether a compiler may put a folder's path into its output in a form that no search finds:
    /// in pieces among the instructions, or compressed.
    pub(super) fn may_hide(&self, folder: &str) -> bool {
        let mut definitions = self
            .args
            .windows(2)
            .filter(|it| it[1].starts_with("-D") || it[0] == "-D");
        let scatters =
            || self.names(folder) && (self.has_option(&["-flto"]) || !self.maps_file_names());
        self.tool == CallTool::Cc && (definitions.any(|it| it[1].contains(folder)) || scatters())
    }

    /// Its arguments, with those that keep this machine's paths out of its outputs. The tool's own
    /// come later, and so win.
    pub(super) fn portable_args(&self, folders: &Folders, root: &str) -> Vec<String> {
        let (mut args, mut added) = (self.args.clone(), Vec::new());
        // The last match wins, and the later folders may lie inside the first.
        let mut names = vec![(root, "."), (&folders.work, ".")];
        names.dedup();
        match self.tool {
            _ if self.is_probe() => {}
            CallTool::Cc => {
                let sort = |path| {
                    if self.names(path) && self.maps_file_names() {
                        "file"
                    } else {
                        "debug"
                    }
                };
                added.extend(
                    names
                        .iter()
                        .map(|(path, name)| format!("-f{}-prefix-map={path}={name}", sort(path))),
                );
                // It would ask about each folder of each system header, which is most of its stops.
                let is_gnu = matches!(
                    without_target_and_version(split(&self.program).1).1,
                    "gcc" | "g++"
                );
                added.extend(
                    (is_gnu && self.source().is_some())
                        .then(|| "-fno-canonical-system-headers".to_owned()),
                );
            }
            CallTool::Rustc => {
                names.extend(self.env.get("CARGO_HOME").map(|it| (&**it, "~/.cargo")));
                names.extend(folders.cargo.as_deref().map(|it| (it, "target")));
                added.extend(
                    names
                        .iter()
                        .map(|(path, name)| format!("--remap-path-prefix={path}={name}")),
                );
                if let Some(lasting) = self.incremental_folder(folders) {
                    let incremental = args
                        .iter_mut()
                        .filter(|arg| arg.starts_with("incremental="));
                    incremental.for_each(|arg| *arg = format!("incremental={lasting}"));
                }
            }
            _ => {}
        }
        // As a wrapper, clippy is given rustc's path first.
        let start = 1 + usize::from(
            args.get(1)
                .is_some_and(|it| self.tool == CallTool::Rustc && split(it).1 == "rustc"),
        );
        args.splice(start..start, added);
        args
    }

    /// Where rustc is to keep its incremental state, which is neither input nor output.
    pub(super) fn incremental_folder(&self, folders: &Folders) -> Option<String> {
        let unit = self.args.iter().find(|arg| arg.starts_with("metadata="));
        let name = Digest::of_value(&(
            self.value_of("--crate-name"),
            unit,
            &self.program,
            self.value_of("--out-dir"),
        ));
        self.has_option(&["incremental="])
            .then(|| Some(join(folders.incremental.as_ref()?, &name.to_string()[..16])))?
    }

    /// Whether an output is only for people, so that its paths do not keep the result from moving.
    pub(super) fn is_log(&self, output: &str) -> bool {
        let logs = [
            "config.log",
            "CMakeOutput.log",
            "CMakeError.log",
            "CMakeConfigureLog.yaml",
            "meson-log.txt",
        ];
        self.tool == CallTool::Configure && logs.contains(&split(output).1)
    }

    /// Whether an output is a list of dependencies, whose paths can be rewritten.
    pub(super) fn lists_dependencies(&self, output: &str) -> bool {
        self.tool.is_compiler() && output.ends_with(".d")
    }

    pub(super) fn name(&self, work: &str) -> String {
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
    pub(super) fn compile(&self, work: &str, root: &str) -> Option<Compile> {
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

fn absolute(cwd: &str, path: &str) -> String {
    normalize(&if path.starts_with('/') {
        path.to_owned()
    } else {
        join(cwd, path)
    })
}

/// The variables that a crate's source has read, according to rustc's dep-info.
pub(super) fn variables_in_dep_info(text: &str) -> impl Iterator<Item = &str> {
    let lines = text
        .lines()
        .filter_map(|line| line.strip_prefix("# env-dep:"));
    lines.map(|it| it.split_once('=').map_or(it, |(name, _)| name))
}

/// The command line with which a make or a ninja shares the build's job slots, if it is to.
///
/// A Makefile that was never run in parallel may not survive it, so make has to ask with `-j`.
pub(super) fn sharing_jobs(
    tool: CallTool,
    mut line: CommandLine,
    flags: &str,
) -> Option<CommandLine> {
    const NAME: &[u8] = b"MAKEFLAGS=";
    let own = line
        .env
        .iter()
        .find_map(|it| it.strip_prefix(NAME))
        .unwrap_or_default();
    let own = String::from_utf8(own.to_vec())
        .ok()
        .filter(|it| graph_process::jobserver_address(it).is_none())?;
    if tool == CallTool::Make {
        let is_number = |text: &[u8]| text.iter().all(u8::is_ascii_digit);
        let count = |arg: &Vec<u8>| {
            let rest = arg
                .strip_prefix(b"--jobs=")
                .or(arg.strip_prefix(b"--jobs"))
                .or(arg.strip_prefix(b"-j"));
            rest.filter(|it| is_number(it)).map(<[u8]>::to_vec)
        };
        let (at, joined) = line
            .args
            .iter()
            .enumerate()
            .find_map(|(at, arg)| Some((at, count(arg)?)))?;
        let is_apart = joined.is_empty()
            && line
                .args
                .get(at + 1)
                .is_some_and(|it| !it.is_empty() && is_number(it));
        let asked = line
            .args
            .drain(at..=at + usize::from(is_apart))
            .next_back()?;
        if joined == b"1" || asked == b"1" || line.args.iter().any(|arg| count(arg).is_some()) {
            return None;
        }
    }
    // One-letter options come first, and variables last.
    let (options, variables) = own
        .split_once("-- ")
        .map_or((&*own, String::new()), |(a, b)| (a, format!(" -- {b}")));
    line.env.retain(|it| !it.starts_with(NAME));
    line.env
        .push([NAME, format!("{options} {flags}{variables}").as_bytes()].concat());
    Some(line)
}
