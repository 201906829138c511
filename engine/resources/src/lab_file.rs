//! The file that declares a host's resources.

use graph_kdl::resources::Lab;
use graph_kdl::{Diagnostic, Span};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

const LONGEST_FILE: u64 = 16 << 20;

/// `$GRAPH_LAB`, or `graph/lab.kdl` in the user's configuration folder.
pub fn lab_path() -> PathBuf {
    variable("GRAPH_LAB").unwrap_or_else(|| {
        let home = || Some(std::env::home_dir()?.join(".config"));
        let config = variable("XDG_CONFIG_HOME").or_else(home);
        config.unwrap_or_default().join("graph/lab.kdl")
    })
}

/// The host's resources, and the workspace's under the names that the host does not use.
pub fn read_lab(workspace: &Lab) -> Result<Lab, Vec<Diagnostic>> {
    let (path, is_named) = (lab_path(), variable("GRAPH_LAB").is_some());
    let mut lab = match read(&path) {
        Ok(bytes) => graph_kdl::parse_lab(&path.to_string_lossy(), &bytes)?,
        Err(error) if error.kind() == io::ErrorKind::NotFound && !is_named => Lab::default(),
        Err(error) => {
            let named = if is_named {
                ", which $GRAPH_LAB names"
            } else {
                ""
            };
            let message = format!("cannot read `{}`{named}: {error}", path.display());
            let help = "set $GRAPH_LAB to this host's lab file, or unset it";
            return Err(vec![Diagnostic::new(message, &Span::default()).help(help)]);
        }
    };
    lab.fill_from(workspace);
    Ok(lab)
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match File::open(path)?
        .take(LONGEST_FILE + 1)
        .read_to_end(&mut bytes)? as u64
    {
        0..=LONGEST_FILE => Ok(bytes),
        _ => Err(io::Error::other("it is longer than 16 MiB")),
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty());
    value.map(PathBuf::from)
}
