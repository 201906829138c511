//! Python installations and virtual environments.

use crate::ToolError;
use crate::finder::{Finder, file_name, folder_of, is_system};

use std::path::Path;

const DESCRIBE: &str = "import sys
print(sys.prefix, sys.base_prefix, sys.version_info >= (3, 11), *sys.path, sep='\\n')";

pub(crate) fn is_python(name: &str) -> bool {
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    matches!(unversioned, "python" | "pypy")
}

impl Finder<'_> {
    pub(crate) fn python(&mut self, path: &Path) -> Result<(), ToolError> {
        // Python 2 has no virtual environments to describe, and its prefix is brought anyway.
        let Ok(description) = self.ask(path, &["-I", "-c", DESCRIBE]) else {
            return Ok(());
        };
        let lines: Vec<_> = description.lines().collect();
        let [prefix, base, takes_executable, search @ ..] = &lines[..] else {
            return Ok(());
        };
        let installed = |folder: &&Path| folder.starts_with(prefix) || folder.starts_with(base);
        let folders = search.iter().map(Path::new).filter(installed);
        let mut sites = Vec::new();
        for folder in folders.filter(|folder| !is_system(folder)) {
            self.open_folder(folder);
            if file_name(folder).ends_with("-packages") {
                sites.push(folder.display().to_string());
                // These add to the search.
                let files = folder.read_dir().into_iter().flatten().flatten();
                let lists = files
                    .map(|it| it.path())
                    .filter(|it| file_name(it).ends_with(".pth"));
                lists.for_each(|it| self.watch(it));
            }
        }
        if prefix != base {
            let settings = Path::new(prefix).join("pyvenv.cfg");
            self.watch(&settings);
            self.tool.readable.push(settings);
            // Python looks for its environment beside the path it was started by, which in an
            // action is a link somewhere else.
            match *takes_executable {
                "True" => self.set("PYTHONEXECUTABLE", path),
                _ => self.set("PYTHONPATH", sites.join(":")),
            }
        }
        Ok(())
    }

    /// A script from `pip install --user` finds its packages through the home folder.
    pub(crate) fn python_user_packages(&mut self, script: &Path) {
        let base = self.home().join(".local");
        if folder_of(script) != base.join("bin") {
            return;
        }
        self.set("PYTHONUSERBASE", base);
    }
}
