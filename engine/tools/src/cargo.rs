//! Cargo: its toolchain, its home, its configuration and the variables that steer it.

use crate::ToolError;
use crate::finder::Finder;
use graph_crates::ConfigFile;
use std::fs;
use std::path::Path;

/// What build scripts commonly start.
const BUILD_TOOLS: [&str; 4] = ["c++", "ar", "ranlib", "pkg-config"];

/// The caller's variables that change what Cargo makes.
const VARIABLES: [&str; 10] = [
    "RUSTFLAGS",
    "RUSTDOCFLAGS",
    "RUSTC_BOOTSTRAP",
    "CARGO_ENCODED_RUSTFLAGS",
    "CARGO_ENCODED_RUSTDOCFLAGS",
    "CARGO_BUILD_RUSTFLAGS",
    "CARGO_BUILD_RUSTDOCFLAGS",
    "CARGO_BUILD_TARGET",
    "CARGO_BUILD_INCREMENTAL",
    "CARGO_INCREMENTAL",
];

impl Finder<'_> {
    pub(crate) fn cargo(&mut self, program: &Path) -> Result<(), ToolError> {
        self.private_libraries(program);
        self.bring("rustc")?;
        for name in BUILD_TOOLS {
            self.bring_if_present(name)?;
        }
        for name in VARIABLES {
            if let Some(value) = self.variable(name) {
                self.set(name, &value);
            }
        }
        // Not the whole home, which holds the credentials. Cargo.lock pins what these hold.
        let home = self.home_of("CARGO_HOME", ".cargo");
        let downloads = ["registry", "git"].map(|part| home.join(part));
        self.tool.readable.extend(downloads);
        self.set("CARGO_HOME", &home);

        let (root, home) = (self.root.to_string_lossy(), home.to_string_lossy());
        for file in ConfigFile::on_disk(&root, &home, &mut |path| self.watch(path)) {
            if self.is_output(file.path.as_ref()) {
                continue;
            } else if let Ok(real) = fs::canonicalize(&file.path) {
                self.add_file(&real);
            }
            for program in file.programs() {
                self.bring_if_present(&program)?;
            }
            let mut folders = file.vendors();
            // Those that the checkout's own configuration names are in the crate graph.
            if graph_crates::path::parent(&file.path) == home {
                folders.extend(file.patched().into_iter().chain(file.overrides()));
            }
            for folder in folders {
                self.open_folder(Path::new(&folder));
            }
        }
        Ok(())
    }
}
