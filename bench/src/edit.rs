//! An edit that changes object code, and that no cache has seen.

use crate::files;
use std::path::Path;
use std::{fs, io};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    Rust,
    C,
}

impl Language {
    pub(crate) fn of(file: &Path) -> Option<Self> {
        match file.extension()?.to_str()? {
            "rs" => Some(Self::Rust),
            "c" | "cc" | "cpp" | "cxx" => Some(Self::C),
            _ => None,
        }
    }
}

/// Adds a function that returns a random string.
pub(crate) struct Edit {
    language: Language,
    string: String,
}

impl Edit {
    pub(crate) fn new(language: Language) -> Self {
        let string = format!("edit-{:032x}", fastrand::u128(..));
        Self { language, string }
    }

    pub(crate) fn write(&self, original: &Path, to: &Path) -> io::Result<()> {
        let string = &self.string;
        // Both forms keep the function in a linked program, though nothing calls it.
        let function = match self.language {
            Language::Rust => {
                format!("#[used]\nstatic BENCH_EDIT: fn() -> &'static str = || \"{string}\";")
            }
            // A header may be included twice.
            Language::C => format!(
                "#ifndef BENCH_EDIT\n#define BENCH_EDIT\n__attribute__((used, retain))\nstatic const char *bench_edit(void) {{ return \"{string}\"; }}\n#endif"
            ),
        };
        let text = [fs::read(original)?, format!("\n{function}\n").into_bytes()].concat();
        // The copy may be a symlink that leads out of the checkout.
        fs::remove_file(to)?;
        fs::write(to, text)
    }

    /// Whether a program, object or archive in `folder` holds the string.
    pub(crate) fn is_compiled_in(&self, folder: &Path) -> io::Result<bool> {
        for path in files::list(folder)? {
            let bytes = fs::read(path)?;
            let is_code = bytes.starts_with(b"\x7fELF") || bytes.starts_with(b"!<arch>");
            if is_code && memchr::memmem::find(&bytes, self.string.as_bytes()).is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
