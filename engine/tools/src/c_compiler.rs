//! C, C++ and Fortran drivers, which start a compiler proper, an assembler and a linker.

use crate::ToolError;
use crate::finder::{Finder, folder_of, is_executable, is_system};
use std::path::{Path, PathBuf};

const DRIVERS: [&str; 8] = [
    "cc", "c++", "cpp", "gcc", "g++", "gfortran", "clang", "clang++",
];
const STAGES: [&str; 6] = ["cc1", "cc1plus", "f951", "collect2", "lto1", "lto-wrapper"];
/// What a driver looks for on `PATH` when it has none of its own. `-fuse-ld=` picks the linker.
const BINUTILS: [&str; 6] = ["as", "ld", "ld.bfd", "ld.gold", "ld.lld", "ld.mold"];
/// What Makefiles start beside a compiler, under the same prefix.
const SIBLINGS: [&str; 10] = [
    "as", "ld", "ar", "ranlib", "nm", "objcopy", "objdump", "strip", "readelf", "size",
];

/// Whether a program's name is a driver's.
pub fn is_c_compiler(name: &str) -> bool {
    DRIVERS.contains(&without_target_and_version(name).1)
}

/// Splits `riscv64-linux-gnu-gcc-12` into `riscv64-linux-gnu-` and `gcc`.
pub fn without_target_and_version(name: &str) -> (&str, &str) {
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
    unversioned.split_at(unversioned.rfind('-').map_or(0, |dash| dash + 1))
}

impl Finder<'_> {
    pub(crate) fn c_compiler(
        &mut self,
        name: &str,
        path: &Path,
        real: &Path,
    ) -> Result<(), ToolError> {
        for sibling in SIBLINGS.map(|it| [without_target_and_version(name).0, it].concat()) {
            let beside = path.with_file_name(&sibling);
            self.watch(folder_of(path));
            if is_executable(&beside) {
                let program = self.link(&sibling, &beside);
                self.private_libraries(&program);
            } else {
                self.bring_if_present(&sibling)?;
            }
        }
        BINUTILS
            .iter()
            .try_for_each(|name| self.bring_if_present(name))?;
        // Another vendor's compiler, or another program altogether, may go by such a name.
        let machine = (!is_system(real)).then(|| self.ask(path, &["-dumpmachine"]));
        let Some(Ok(machine)) = machine else {
            return Ok(());
        };
        for stage in STAGES.iter().chain(&BINUTILS) {
            let place = PathBuf::from(self.ask(path, &[&format!("-print-prog-name={stage}")])?);
            if place.is_absolute() && place.is_file() {
                let program = self.follow(&place);
                self.add_file(&program);
                self.private_libraries(&program);
            }
        }
        if let Some(prefix) = self.prefix_of(real) {
            self.open_folder(&prefix.join(machine));
        }
        if let Ok(sysroot) = self.ask(path, &["-print-sysroot"]) {
            self.open_folder(Path::new(&sysroot));
        }
        Ok(())
    }
}
