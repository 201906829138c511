//! All that is known of particular tools: which are calls, and what would spoil their hits.
//!
//! The tables are here, and the submodules apply them to a command line.

mod file_names;
mod invocation;
mod jobs;
mod portable;
mod questions;
mod step;
mod variables;

pub(crate) use file_names::FileNames;
pub(super) use invocation::Invocation;
pub(super) use jobs::sharing_jobs;
pub(super) use questions::{Questions, compares_ages};
pub(crate) use step::StepPart;
pub(super) use variables::variables_in_dep_info;

use graph_action::layout::split;
use graph_tools::without_target_and_version;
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
    (CallTool::Shell, &["sh", "dash", "bash"]),
];

/// The starts of the names of the variables that every compiler and linker may read. A plug-in, a
/// macro or a script may read any, and a Rust source those that its dep-info names.
#[rustfmt::skip]
const COMPILERS_VARIABLES: &[&str] = &[
    "PATH", "PWD", "LANG", "LC_", "LD", "GCC_", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH",
    "OBJC", "COMPILER_PATH", "LPATH", "COLLECT_", "GNUTARGET", "SOURCE_DATE_EPOCH",
    "DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES", "CCC_", "LLVM_", "LLD_", "MOLD_",
    "SDKROOT", "MACOSX_", "ZERO_AR_DATE", "TERM", "NO_COLOR", "RUSTC_", "RUST_TARGET",
    "RUST_MIN_STACK", "SYSROOT", "UNSTABLE_RUSTDOC", "CXX_MODULE_MAPPER", "OFFLOAD_",
    "CC_PRINT_", "CUDA_", "HIP_", "ROCM_", "COLUMNS", "COLORTERM", "POSIXLY_CORRECT", "TZ", "LOCPATH",
    "GCONV_PATH", "IPHONEOS_", "TVOS_", "WATCHOS_", "XROS_", "DRIVERKIT_",
    "INCLUDE", "EXTERNAL_INCLUDE", "LIB", "LINK", "_LINK_", "CL", "_CL_", "VC", "VS", "ADA_", "GNAT",
    "G++_ROOT", "BINUTILS_ROOT", "GFORTRAN", "GDC_", "GM2",
];
/// `cargo clippy` gives these to plain rustc too. Without them, a lint shares a build's macros.
const CLIPPYS_VARIABLES: &[&str] = &["CLIPPY_", "RUSTC_WORKSPACE_WRAPPER"];
/// These differ from run to run, and say only how a call was started.
#[rustfmt::skip]
const INCIDENTAL_VARIABLES: &[&str] = &[
    "_", "SHLVL", "MAKELEVEL", "MFLAGS", "CARGO_MAKEFLAGS", "GRAPH_BUILDING", "GRAPH_HELD",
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
/// After these, a C compiler encodes the path of its folder or output, in that or in a file's name.
const ENCODING_OPTIONS: &[&str] = &["-fcoverage-mapping", "-flto", "-fprofile-", "-gz"];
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
/// The starts of the options after which CMake does not configure.
const CMAKE_MODES: &[&str] = &[
    "--build",
    "--install",
    "--workflow",
    "-E",
    "-P",
    "--version",
    "--regenerate-during-build",
    "--check-",
];
const CONFIGURE_LOGS: &[&str] = &[
    "config.log",
    "CMakeOutput.log",
    "CMakeError.log",
    "CMakeConfigureLog.yaml",
    "meson-log.txt",
];
const C_SOURCES: &[&str] = &["c", "cc", "cpp", "cxx", "c++", "C", "m", "mm", "s", "S"];

/// A search of `PATH` that gets here has not found its program in the system's usual folders.
pub(crate) const PAST_SYSTEM_PROGRAMS: &str = "/usr/local/sbin/";

/// Whether Cargo takes each Rust file in this folder for a target.
pub(crate) fn holds_cargo_targets(folder: &str) -> bool {
    let names = ["/src/bin", "/tests", "/examples", "/benches"];
    let mut packages = names.iter().filter_map(|it| folder.strip_suffix(it));
    packages.any(|it| Path::new(it).join("Cargo.toml").exists())
}

/// Whether a program of the system's is a compiler, though no call.
pub(crate) fn is_other_compiler(program: &str) -> bool {
    let names = ["fortran", "flang", "gccgo", "gdc", "ldc2", "nvcc", "zig"];
    names.iter().any(|it| split(program).1.contains(it))
}

/// Whether a program asks for an io_uring, and does as well without.
pub(crate) fn only_probes_io_uring(program: &str) -> bool {
    let name = split(program).1;
    matches!(name, "node" | "cmake" | "ctest" | "cpack") || name.starts_with("qemu-")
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
            || matches!(target, "" | "avr-" | "llvm-");
        match NAMES.iter().find(|(_, names)| names.contains(&base)) {
            _ if named.starts_with("build-script-") || named.starts_with("build_script_") => {
                Self::BuildScript
            }
            _ if real == "clippy-driver" => Self::Rustc,
            // Its digit is no version.
            _ if real == "cc1" => Self::Other,
            // A program of the user's may end in such a name, as `my-make` does.
            Some((tool, _))
                if base == real || is_cross && matches!(tool, Self::Cc | Self::Binutil) =>
            {
                *tool
            }
            _ => Self::Other,
        }
    }

    pub(crate) fn is_compiler_or_binutil(self) -> bool {
        matches!(self, Self::Rustc | Self::Cc | Self::Binutil)
    }

    pub(crate) fn ignores_modes(self) -> bool {
        matches!(
            self,
            Self::Rustc | Self::Cc | Self::Cargo | Self::Make | Self::Ninja
        )
    }

    /// Whether it tries so many paths that the tracer's preloaded library pays for its loading.
    pub(crate) fn searches_a_lot(self, program: &str) -> bool {
        matches!(self, Self::Rustc | Self::Cc | Self::Cargo)
            || matches!(split(program).1, "cc1" | "cc1plus" | "collect2" | "cmake")
    }

    /// Whether this file can have it read any variable, as gcc's specs can.
    pub(crate) fn may_read_variables_for(self, path: &str) -> bool {
        self == Self::Cc && path.rsplit(['/', '.']).next() == Some("specs")
    }

    /// It asks about this file only to see that it is there, and reads those that it uses.
    pub(crate) fn stats_only_to_look(self, path: &str) -> bool {
        self == Self::Cargo || self == Self::Configure && is_code(path)
    }

    /// Whether this file has Cargo go by more of a workspace than the crate graph holds. With git's
    /// index it tells edited files by `stat`, and a configuration may unify all members' features.
    pub(crate) fn goes_by_contents_after(self, path: &str, is_hosts: bool) -> bool {
        let unifies = || {
            is_hosts
                && matches!(split(path).1, "config" | "config.toml")
                && fs::read_to_string(path).is_ok_and(|it| it.contains("feature-unification"))
        };
        self == Self::Cargo && (path.ends_with("/index") && path.contains("/.git/") || unifies())
    }
}

/// Whether it is an object or a library.
pub(crate) fn is_compiled(path: &str) -> bool {
    matches!(
        path.rsplit('.').next(),
        Some("o" | "a" | "so" | "rlib" | "rmeta")
    ) || split(path).1.contains(".so.")
}

/// Whether it is a source or a header.
fn is_code(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| {
        C_SOURCES.contains(&extension) || matches!(extension, "h" | "hh" | "hpp" | "hxx" | "rs")
    })
}

/// A compiler's arguments, with those that response files and `-Wp,` hold in their places.
pub(crate) fn spelt_out(cwd: &str, args: &[impl AsRef<[u8]>]) -> Vec<String> {
    let mut all = Vec::new();
    for arg in args.iter().map(|it| String::from_utf8_lossy(it.as_ref())) {
        if let Some(name) = arg.strip_prefix('@') {
            let text = fs::read_to_string(Path::new(cwd).join(name)).unwrap_or_default();
            all.extend(
                text.split_whitespace()
                    .map(|it| it.replace(['"', '\''], "")),
            );
        } else if let Some(options) = arg.strip_prefix("-Wp,") {
            all.extend(options.split(',').map(str::to_owned));
        } else {
            all.push(arg.into_owned());
        }
    }
    all
}

pub(crate) fn asks_the_processor(options: &[String]) -> bool {
    options
        .iter()
        .any(|it| it.ends_with("=native") || it.contains("=native+"))
}

/// Whether a C compiler with these options runs code that is not its own.
pub(crate) fn loads_a_plug_in(options: &[String]) -> bool {
    (options.iter()).any(|option| PLUG_IN_OPTIONS.iter().any(|it| option.starts_with(it)))
}
