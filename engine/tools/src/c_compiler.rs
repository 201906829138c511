//! C, C++ and Fortran drivers, which start a compiler proper, an assembler and a linker.

use crate::ToolError;
use crate::finder::{Finder, folder_of, is_executable, is_system};
use std::path::Path;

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

/// Whether a program's name is a driver's, also with a target before the name or a version after it: `riscv64-linux-gnu-gcc-12`.
pub fn is_c_compiler(name: &str) -> bool {
    target_prefix(name).is_some()
}

/// What stands before the driver's own name, such as `riscv64-linux-gnu-`.
fn target_prefix(name: &str) -> Option<&str> {
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
    let (prefix, driver) = unversioned.split_at(unversioned.rfind('-').map_or(0, |dash| dash + 1));
    DRIVERS.contains(&driver).then_some(prefix)
}

impl Finder<'_> {
    pub(crate) fn c_compiler(
        &mut self,
        name: &str,
        path: &Path,
        real: &Path,
    ) -> Result<(), ToolError> {
        // Another vendor's compiler, or another program altogether, may go by such a name.
        let Ok(machine) = self.ask(path, &["-dumpmachine"]) else {
            return Ok(());
        };
        // The system's own stages may run anyway, and its fingerprint covers them.
        let stages = if is_system(real) { &[][..] } else { &STAGES };
        for stage in stages.iter().chain(&BINUTILS) {
            let place = self.ask(path, &[&format!("-print-prog-name={stage}")])?;
            if Path::new(&place).is_absolute() && Path::new(&place).is_file() {
                let program = self.follow(Path::new(&place));
                self.key(&format!("{name}'s {stage}"), &program);
                self.private_libraries(&program);
            } else if BINUTILS.contains(stage) {
                self.bring_if_present(stage)?;
            }
        }
        for sibling in SIBLINGS.map(|it| [target_prefix(name).unwrap_or_default(), it].concat()) {
            let beside = path.with_file_name(&sibling);
            self.watch(folder_of(path));
            if is_executable(&beside) {
                let program = self.link(&sibling, &beside);
                self.private_libraries(&program);
            } else {
                self.bring_if_present(&sibling)?;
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
