//! What a run file adds to a target, as the planner sees it.

use super::Config;
use crate::qemu;
use graph_kdl::Diagnostic;
use graph_kdl::console::args_want_kvm;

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
    // Stands for what is known only when the action runs.
    const LATER: &str = "\u{1}";
    let mut variables = Vec::new();
    let config = Config::read(path, toml, LATER, &mut |name| {
        variables.push(name.to_owned());
        LATER.to_owned()
    })?;
    variables.sort();
    variables.dedup();
    let mut files = qemu::args::files(&config.args);
    files.extend(config.dtb_file);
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
