//! Rust toolchains, behind rustup or not.

use crate::ToolError;
use crate::finder::{Finder, file_name, folder_of, is_executable, is_system};
use crate::listing::entries;
use graph_crates::TOOLCHAIN_FILES;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const PROGRAMS: [&str; 5] = [
    "rustdoc",
    "rustfmt",
    "cargo-fmt",
    "cargo-clippy",
    "clippy-driver",
];

impl Finder<'_> {
    /// The program that a rustup proxy would start at the root. Any other path is returned as it is.
    pub(crate) fn behind_rustup(
        &mut self,
        name: &str,
        path: PathBuf,
    ) -> Result<PathBuf, ToolError> {
        let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        let real = self.follow(&path);
        let rustup = folder_of(&real).join("rustup");
        if name == "rustup" || identity(&real) != identity(&rustup) {
            return Ok(path);
        }
        for file in TOOLCHAIN_FILES {
            self.watch_upwards(file)?;
        }
        let home = self.home_of("RUSTUP_HOME", ".rustup");
        self.watch(home.join("settings.toml"));
        self.watch(home.join("toolchains"));
        self.variable("RUSTUP_TOOLCHAIN");
        self.ask(&rustup, &["which", name]).map(PathBuf::from)
    }

    /// rustup itself, asked for by name, reads its settings and toolchains.
    pub(crate) fn rustup_home(&mut self) {
        let home = self.home_of("RUSTUP_HOME", ".rustup");
        self.add_file_if_present(&home.join("settings.toml"));
        self.open_folder(&home);
        self.set("RUSTUP_HOME", home);
    }

    /// Brings the compiler, its libraries and a linker for one program of a toolchain.
    pub(crate) fn rust_toolchain(&mut self, program: &Path) -> Result<(), ToolError> {
        if file_name(program) != "rustc" {
            return self.bring("rustc").map(drop);
        }
        let sysroot = PathBuf::from(self.ask(program, &["--print", "sysroot"])?);

        self.watch(sysroot.join("bin"));
        for name in PROGRAMS {
            let path = sysroot.join("bin").join(name);
            if is_executable(&path) {
                self.link(name, &path);
            }
        }
        if !is_system(&sysroot) {
            // `rustc` on PATH may be a script around this one.
            self.add_file_if_present(&sysroot.join("bin/rustc"));
            self.open_folder(&sysroot.join("lib"));
            self.open_folder(&sysroot.join("libexec"));
            self.rust_libraries(&sysroot);
        }
        self.bring_if_present("cc")
    }

    /// A toolchain that is no release may load its libraries from anywhere, and a target that was
    /// added by hand may be a symlink.
    fn rust_libraries(&mut self, sysroot: &Path) {
        let rustlib = sysroot.join("lib/rustlib");
        self.watch(&rustlib);
        if !rustlib.join("multirust-channel-manifest.toml").is_file() {
            self.private_libraries(&sysroot.join("bin/rustc"));
        }
        for target in entries(&rustlib)
            .iter()
            .filter(|it| it.is_symlink() || it.join("lib").is_symlink())
        {
            self.open_folder(&target.join("lib"));
        }
    }
}
