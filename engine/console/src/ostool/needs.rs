//! What a run file adds to a target, as the planner sees it.

use super::parse::parse;
use super::run_file::RunFile;
use super::variables::RunFileVariables;
use crate::qemu_args;
use graph_kdl::Diagnostic;
use graph_kdl::console::{Session, args_want_kvm};

/// Stands for a value that is known only when the action runs.
const LATER: &str = "\u{1}";

/// What an action needs in order to follow a run file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ConfigNeeds {
    /// The files that it names, relative to the root or absolute.
    pub files: Vec<String>,
    /// The names in its `${env:NAME}`.
    pub variables: Vec<String>,
    /// Those that its commands for the board start.
    pub programs: Vec<String>,
    /// Whether its arguments ask for `/dev/kvm`.
    pub kvm: bool,
}

/// Reads the run file at `path`, whose content is `toml`.
pub fn config_needs(path: &str, toml: &[u8]) -> Result<ConfigNeeds, Diagnostic> {
    let (config, variables) = parse_early(path, toml)?;
    let mut files = qemu_args::files(&config.args);
    files.extend(config.dtb_file.into_iter().chain(config.initramfs));
    files.retain(|file| !file.contains(LATER));
    let commands = [config.board_reset_cmd, config.board_power_off_cmd];
    let programs = (commands.iter().flatten())
        .filter_map(|command| command.split_whitespace().next())
        .filter(|word| !word.contains(|c| LATER.contains(c) || "=$'\"(".contains(c)));
    Ok(ConfigNeeds {
        files: files.iter().map(|file| from_root(file)).collect(),
        variables,
        programs: programs.map(str::to_owned).collect(),
        kvm: args_want_kvm(&config.args),
    })
}

/// The keys in a session's run files that have no effect. `read` gives a file's content.
pub fn run_file_warnings(
    session: &Session,
    read: impl Fn(&str) -> Option<Vec<u8>>,
) -> Vec<Diagnostic> {
    let of_consoles = session.consoles.iter().filter_map(|console| {
        let path = console.device.config()?.plain()?;
        // The planner reports a file that cannot be read.
        let (file, _) = parse_early(&path, &read(&path)?).ok()?;
        let ignored = file.ignored.into_iter();
        Some(ignored.filter(|key| !console.ignored_keys.contains(&key.name)))
    });
    of_consoles.flatten().map(|key| key.warning()).collect()
}

/// The file, and the names of the environment variables that it uses.
fn parse_early(path: &str, toml: &[u8]) -> Result<(RunFile, Vec<String>), Diagnostic> {
    let mut names = Vec::new();
    let variables = RunFileVariables {
        path,
        temporary: LATER,
        env: &mut |name| {
            names.push(name.to_owned());
            LATER.to_owned()
        },
    };
    let file = parse(toml, variables)?;
    names.sort();
    names.dedup();
    Ok((file, names))
}

fn from_root(path: &str) -> String {
    path.trim_start_matches("./").to_owned()
}

#[cfg(test)]
mod tests {
    use super::config_needs;

    #[test]
    fn any_value_is_read_or_is_a_mistake_within_the_file() {
        let keys = [
            "args",
            "fail_regex",
            "baud_rate",
            "dtb_file",
            "board_reset_cmd",
            "net",
            "shell_check_steps",
            "[[shell_check_steps]]\nshell_cmd",
            "[[shell_check_steps]]\nsuccess_regex",
            "other_tool",
        ];
        let pieces = [
            "${", "env:", "package", "}", "$", "-drive", "file=", "', '", ",", "(", " ", "字",
        ];
        let (mut random, mut read) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..2000 {
            let value: String = (0..random.usize(..8))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect();
            let key = keys[random.usize(..keys.len())];
            let text = match random.bool() {
                true => format!("{key} = ['{value}']"),
                false => format!("{key} = '{value}'"),
            };
            match config_needs("a/run.toml", text.as_bytes()).map_err(|mistake| mistake.span) {
                Ok(_) => read += 1,
                Err(span) => assert!(
                    text.get(span.start..span.start + span.len).is_some(),
                    "{text}"
                ),
            }
        }
        assert!(read > 200, "{read}");
    }
}
