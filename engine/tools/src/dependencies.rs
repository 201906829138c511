//! What a program brings, told by its name and its first line.

use crate::finder::{Finder, file_name, folder_of, is_system};
use crate::{ToolError, c_compiler, python, script};

use std::path::Path;

/// Programs that do nothing without starting another, which is installed beside them or on `PATH`.
pub const PAIRS: [(&str, &str); 9] = [
    ("bison", "m4"),
    ("yacc", "bison"),
    ("flex", "m4"),
    ("lex", "m4"),
    ("c89", "gcc"),
    ("c99", "gcc"),
    ("musl-gcc", "gcc"),
    ("gcc-ar", "ar"),
    ("pkg-config", "pkgconf"),
];

impl Finder<'_> {
    /// `path` is where the program was found, and `real` the file behind that.
    pub(crate) fn runtime_dependencies(
        &mut self,
        name: &str,
        path: &Path,
        real: &Path,
    ) -> Result<(), ToolError> {
        let line = script::shebang(real);
        for interpreter in line.iter().flatten() {
            self.bring(interpreter)?;
            if python::is_python(file_name(Path::new(interpreter))) {
                self.python_user_packages(real);
            }
        }
        if let Some((_, other)) = PAIRS.iter().find(|(first, _)| *first == name) {
            self.bring_if_present(other)?;
            self.bring_if_present(&folder_of(real).join(other).to_string_lossy())?;
        }
        match name {
            "cargo" => return self.cargo(path),
            "rustc" | "rustdoc" | "rustfmt" | "clippy-driver" => return self.rust_toolchain(path),
            "rustup" => self.rustup_home(),
            // A script of one of the following names may do anything when it is asked.
            _ if line.is_some() => {}
            "git" if !is_system(real) => {
                let helpers = self.ask(path, &["--exec-path"])?;
                self.tool.readable.push(helpers.into());
            }
            _ if name.starts_with("qemu-system-") => self.qemu_firmware(path)?,
            _ if c_compiler::is_c_compiler(name) => self.c_compiler(name, path, real)?,
            _ if python::is_python(name) => self.python(path)?,
            _ => {}
        }
        if line.is_none() {
            self.private_libraries(real);
        }
        self.prefix(name, real);
        Ok(())
    }

    fn qemu_firmware(&mut self, qemu: &Path) -> Result<(), ToolError> {
        for folder in self.ask(qemu, &["-L", "help"])?.lines() {
            self.open_folder(Path::new(folder));
        }
        Ok(())
    }
}
