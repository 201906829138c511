//! An action, as plain data.

use crate::Inputs;
use graph_cache::Digest;
use graph_plan::CargoUse;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// All that an executor has to know of an action.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ActionSpec {
    /// They run in order, until one fails.
    pub commands: Vec<Command>,
    /// The folder that they start in, from the root.
    pub cwd: String,
    /// The variables that it declares. A later one replaces an earlier one of its name.
    pub env: Vec<(String, String)>,
    pub inputs: Inputs,
    pub outputs: Outputs,
    pub policy: Policy,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub program: Program,
    /// The files for its streams, from the folder that it starts in.
    pub stdin: Option<String>,
    pub stdout: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Program {
    /// The program and its arguments.
    Run(Vec<String>),
    /// `shell` is followed by the script, and then by the `arguments` for its `"$@"`.
    Script {
        shell: Vec<String>,
        text: String,
        arguments: Vec<String>,
    },
    /// `graph` itself, started again with a job in JSON.
    Helper {
        helper: Helper,
        job: String,
        shown: String,
    },
    /// A download, which runs inside `graph`.
    Fetch(graph_kdl::Fetch),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Helper {
    Cargo,
    Console,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outputs {
    /// Its `{{out}}`, from the root. Empty for a task that writes none.
    pub folder: String,
    /// What must appear in it, and what may.
    pub required: Vec<String>,
    pub optional: Vec<String>,
    /// One of those, which lists files that it read.
    pub depfile: Option<String>,
    /// Other actions write to the folder too, so only the declared outputs are its own.
    pub is_shared: bool,
    /// Another action may read them, so it matters whether they hold the checkout's path.
    pub may_be_read: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Policy {
    /// It runs unconfined, on the caller's terminal and with the caller's environment.
    pub on_terminal: bool,
    pub confined: bool,
    /// It runs in a private copy of its inputs.
    pub writable_inputs: bool,
    pub network: bool,
    pub kvm: bool,
    pub timeout: Option<Duration>,
    /// How many job slots it takes.
    pub jobs: u32,
    /// On the terminal, these go before the caller's `PATH`. A relative one is from the root.
    pub tool_folders: Vec<String>,
    pub cargo: Option<CargoUse>,
}

impl Outputs {
    /// A short name that no other action's outputs have.
    pub fn id(&self) -> String {
        let digest = Digest::of_value(&(&self.folder, &self.required, &self.optional));
        format!("{:.16}", digest.to_string())
    }
}

/// As a shell would take it for one word.
pub fn quoted(word: &str) -> String {
    let quoted = shlex::Quoter::new().allow_nul(true).quote(word);
    quoted.map_or_else(|_| word.to_owned(), Into::into)
}

impl Helper {
    /// The word after `graph internal`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cargo => "cargo",
            Self::Console => "console",
        }
    }
}

impl Outputs {
    pub fn declared(&self) -> impl Iterator<Item = &String> {
        self.required.iter().chain(&self.optional)
    }
}

impl From<Program> for Command {
    fn from(program: Program) -> Self {
        Self {
            program,
            stdin: None,
            stdout: None,
        }
    }
}

impl ActionSpec {
    /// Its commands, for people.
    pub fn lines(&self) -> Vec<String> {
        self.commands.iter().map(Command::line).collect()
    }

    /// How many of the folders above the root its private copy has, for inputs that start with `..`.
    pub fn levels_copied(&self) -> usize {
        let above = self.inputs.starting_with("..");
        let levels = above
            .filter(|_| self.policy.writable_inputs)
            .map(|it| it.path.split('/').take_while(|name| *name == "..").count());
        levels.max().unwrap_or(0)
    }
}

impl Command {
    fn line(&self) -> String {
        match &self.program {
            Program::Run(words) => {
                let files = [("<", &self.stdin), (">", &self.stdout)].into_iter();
                let files = files
                    .filter_map(|(sign, path)| Some(format!("{sign} {}", quoted(path.as_ref()?))));
                Vec::from_iter(words.iter().map(|word| quoted(word)).chain(files)).join(" ")
            }
            Program::Script { text, .. } | Program::Helper { shown: text, .. } => text.clone(),
            Program::Fetch(fetch) => format!("(download {})", graph_fetch::file_name(fetch)),
        }
    }
}
