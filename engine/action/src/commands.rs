//! From a target's body to an action's commands, with every placeholder filled in.

use crate::dependencies::Mention;
use crate::{
    ActionError, ActionSpec, Command, Helper, Inputs, Program, Resolver, RunOptions, quoted,
};
use graph_cargo::{ROOT_MARK, Subcommand, TARGET_FOLDER};
use graph_kdl::console::Session;
use graph_kdl::{Body, Cargo, Kind, Placeholder, Step, Text};
use graph_plan::file_part;
use graph_plan::layout::{OUT, beneath, join, normalize};
use graph_plan::{TEST_VARIABLES, output_names};
use serde::Serialize;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

/// A console keeps its own time, and gets this much longer to say where it was.
const CONSOLE_GRACE: Duration = Duration::from_secs(10);

/// Every script has the same shell, so that none changes its meaning with an edit elsewhere in it.
/// Many a `sh` has no `pipefail`. The two `-O` options make bash behave as POSIX says.
const SHELL: [&str; 8] = [
    "bash",
    "-O",
    "xpg_echo",
    "-O",
    "inherit_errexit",
    "-o",
    "pipefail",
    "-ec",
];

/// The one place where placeholders get their values.
struct Expander<'e> {
    resolver: &'e Resolver<'e>,
    inputs: &'e Inputs,
    out: &'e str,
    /// Where the commands start, and so where their paths lead from.
    cwd: String,
    file: Option<&'e str>,
    options: RunOptions<'e>,
    mistake: Cell<Option<ActionError>>,
}

impl Resolver<'_> {
    pub(crate) fn add_commands(
        &self,
        spec: &mut ActionSpec,
        file: Option<&str>,
        options: RunOptions<'_>,
    ) -> Result<(), ActionError> {
        let (recipe, arguments) = (&self.target.recipe, options.arguments);
        let (inputs, out) = (&spec.inputs, &*spec.outputs.folder);
        let mut expander = Expander {
            resolver: self,
            inputs,
            out,
            cwd: String::new(),
            file,
            options,
            mistake: Cell::new(None),
        };
        if let Some(cwd) = &recipe.cwd {
            expander.cwd = expander.folder(cwd)?;
            spec.cwd.clone_from(&expander.cwd);
        }
        let value = |text: &Text| text.string(&|placeholder| expander.fill(placeholder));
        spec.env = recipe
            .env
            .iter()
            .map(|(name, text)| (name.clone(), value(text)))
            .collect();
        match &recipe.body {
            Body::Steps(steps) => {
                for (position, step) in steps.iter().enumerate() {
                    // Every script has them as "$@", and the last program gets them.
                    let takes = matches!(step, Step::Sh(_)) || position + 1 == steps.len();
                    spec.commands
                        .push(expander.step(step, if takes { arguments } else { &[] })?);
                }
            }
            Body::Console(_) if !arguments.is_empty() => {
                let message = "a console takes no arguments: use a variable, as in `NAME=value`";
                return Err(ActionError::Failed(message.to_owned()));
            }
            Body::Console(session) => {
                spec.commands.push(expander.console(session).into());
                spec.policy.timeout = recipe.timeout.map(|timeout| timeout + CONSOLE_GRACE);
            }
            Body::Fetch(fetch) => spec.commands.push(Program::Fetch(fetch.clone()).into()),
            Body::Nothing => {}
        }
        expander.mistake.take().map_or(Ok(()), Err)
    }
}

impl Expander<'_> {
    fn folder(&self, cwd: &Text) -> Result<String, ActionError> {
        let is_one = |placeholder: &&Placeholder| self.fill(placeholder).len() == 1;
        let folder = normalize(&cwd.string(&|placeholder| self.fill(placeholder)));
        if cwd.placeholders().iter().all(is_one) && beneath("", &folder).is_some() {
            return Ok(folder);
        }
        let message = format!("`cwd` must name one folder of the workspace, and not `{folder}`");
        Err(ActionError::Failed(message))
    }

    /// A path from the root, as seen from where the commands start.
    fn reach(&self, path: String) -> String {
        if self.cwd.is_empty() || path.starts_with('/') {
            return path;
        }
        let (location, path) = (self.resolver.dependencies.location, normalize(&path));
        // From behind a symlink, `..` does not lead back to the root.
        let is_linked =
            location.linked_out.is_some() && !self.resolver.target.recipe.writable_inputs;
        if is_linked && beneath(OUT, &self.cwd).is_some() && beneath(OUT, &path).is_none() {
            return location.absolute(&path);
        }
        let names = || path.split('/').filter(|name| !name.is_empty());
        let common = self
            .cwd
            .split('/')
            .zip(names())
            .take_while(|(a, b)| a == b)
            .count();
        let up = self.cwd.split('/').skip(common).map(|_| "..");
        // With a slash in it, it is neither an option nor a program to look for.
        let steps = Vec::from_iter(up.chain(names().skip(common)));
        match steps.first() {
            Some(&"..") => steps.join("/"),
            _ => [&["."], &steps[..]].concat().join("/"),
        }
    }

    fn fill(&self, placeholder: &Placeholder) -> Vec<String> {
        let words = self.fill_from_root(placeholder);
        match placeholder {
            Placeholder::Out
            | Placeholder::File
            | Placeholder::Dir
            | Placeholder::Inputs
            | Placeholder::Output { .. } => {
                words.into_iter().map(|path| self.reach(path)).collect()
            }
            _ => words,
        }
    }

    fn fill_from_root(&self, placeholder: &Placeholder) -> Vec<String> {
        let dependencies = &self.resolver.dependencies;
        let part = || self.file.and_then(|file| file_part(placeholder, file));
        let words = match placeholder {
            Placeholder::Out => Ok(vec![self.out.to_owned()]),
            Placeholder::Root => Ok(vec![dependencies.location.root.clone()]),
            Placeholder::Stem | Placeholder::Matches { .. } => {
                Ok(Vec::from_iter(part().map(str::to_owned)))
            }
            Placeholder::File | Placeholder::Dir => Ok(Vec::from_iter(part().map(as_operand))),
            Placeholder::Inputs => Ok(self.listed()),
            Placeholder::Output { label, glob: None } => Ok(dependencies
                .members(label)
                .iter()
                .map(|it| it.folder.clone())
                .collect()),
            Placeholder::Output { label, glob } => {
                let mention = Mention {
                    label,
                    glob: glob.as_ref(),
                    listed: false,
                    optional: false,
                };
                dependencies
                    .choose(&mention, self.file)
                    .map(|chosen| chosen.words)
            }
            Placeholder::Board { alias, attribute } => match self.options.board {
                None => Ok(vec![placeholder.to_string()]),
                Some(board) => board(alias, attribute)
                    .map(|value| vec![value])
                    .ok_or_else(|| {
                        ActionError::Failed(format!(
                            "the board held as `{alias}` has no attribute `{attribute}`"
                        ))
                    }),
            },
            Placeholder::Recorded(_) => Ok(Vec::new()),
        };
        words
            .map_err(|mistake| self.mistake.set(Some(mistake)))
            .unwrap_or_default()
    }

    /// `{{inputs}}`
    fn listed(&self) -> Vec<String> {
        let listed = self.inputs.iter().filter(|it| it.listed);
        let mut paths: Vec<&str> = listed.map(|it| &*it.path).collect();
        paths.sort_unstable();
        paths.dedup();
        paths.into_iter().map(as_operand).collect()
    }

    fn words(&self, texts: &[Text]) -> Vec<String> {
        texts
            .iter()
            .flat_map(|text| text.words(&|placeholder| self.fill(placeholder)))
            .collect()
    }

    fn step(&self, step: &Step, arguments: &[String]) -> Result<Command, ActionError> {
        match step {
            Step::Sh(script) => Ok(self.script(script, arguments).into()),
            Step::Cargo(step) => Ok(self.cargo(step, arguments).into()),
            Step::Run {
                argv,
                stdout,
                stdin,
            } => {
                let mut words = self.words(argv);
                if words.is_empty() {
                    let message = "`run` has no program: its first word is an empty list";
                    return Err(ActionError::Failed(message.to_owned()));
                }
                words.extend_from_slice(arguments);
                let stdout = stdout
                    .as_ref()
                    .map(|name| output_names(name, self.file))
                    .transpose()?;
                Ok(Command {
                    program: Program::Run(words),
                    stdin: stdin.as_ref().map(|path| {
                        self.reach(normalize(&path.string(&|it| self.fill_from_root(it))))
                    }),
                    stdout: stdout.map(|name| self.reach(join(self.out, &name.concat()))),
                })
            }
        }
    }

    fn script(&self, script: &Text, arguments: &[String]) -> Program {
        Program::Script {
            shell: SHELL.map(str::to_owned).into(),
            text: script.script(&|placeholder| self.fill(placeholder)),
            arguments: arguments.to_vec(),
        }
    }

    /// `arguments` are for the program or the tests that Cargo runs.
    fn cargo(&self, step: &Cargo, arguments: &[String]) -> Program {
        let (target, subcommand) = (&self.resolver.target, Subcommand::of(&step.subcommand));
        // What picks some tests means nothing to clippy.
        let takes = target.kind == Kind::Task || subcommand.runs_programs();
        let arguments = if takes { arguments } else { &[] };
        let mut args = self.words(&step.args);
        let needs_dashes = !arguments.is_empty()
            && !args.iter().any(|arg| arg == "--")
            && !subcommand.is_plug_in();
        args.extend(needs_dashes.then(|| "--".to_owned()));
        args.extend_from_slice(arguments);
        let unasked = TEST_VARIABLES
            .into_iter()
            .filter(|it| !target.recipe.has_env(it));
        let mut crates = self.resolver.template.sources.crates.iter();
        let package = step.package.as_ref().filter(|_| step.workspace_features);
        let own =
            package.and_then(|name| crates.find(|it| it.user.is_none() && it.name == name.value));
        let step = graph_cargo::CargoStep {
            package_manifest: own.map(|it| join(&it.folder, "Cargo.toml")),
            subcommand: step.subcommand.clone(),
            args,
            package: step.package.as_ref().map(|it| it.value.clone()),
            manifest: step.manifest.as_ref().map(|it| normalize(&it.value)),
            target: step.target.clone(),
            profile: step.profile.clone(),
            features: step.features.clone(),
            workspace_features: step.workspace_features,
            env: self.variables_with_paths(),
            only_for_tests: unasked.map(Into::into).collect(),
            share: self.options.share.cloned(),
            out: self.out.to_owned(),
        };
        let shown = Vec::from_iter(step.shown().iter().map(|word| quoted(word))).join(" ");
        helper(Helper::Cargo, &step, shown)
    }

    /// Cargo starts each program in its package's folder, where a path from the root leads nowhere.
    /// The step makes them absolute, so that the checkout's path is in no key.
    fn variables_with_paths(&self) -> Vec<(String, String)> {
        let marked = |placeholder: &Placeholder| {
            let is_path = matches!(placeholder, Placeholder::Out | Placeholder::Output { .. });
            let words = self.fill(placeholder).into_iter();
            Vec::from_iter(words.map(|it| {
                if is_path {
                    format!("{ROOT_MARK}{it}")
                } else {
                    it
                }
            }))
        };
        let env = self.resolver.target.recipe.env.iter();
        let values = env.map(|(name, text)| (name.clone(), text.string(&marked)));
        // The last value of a name counts.
        let mut values = BTreeMap::from_iter(values);
        values.retain(|_, it| it.contains(ROOT_MARK) || it.contains(TARGET_FOLDER));
        values.into_iter().collect()
    }

    /// The helper is given the value of each placeholder that is known now.
    fn console(&self, session: &Session) -> Program {
        let target = &self.resolver.target;
        let placeholders = session.texts().into_iter().flat_map(Text::placeholders);
        let known =
            placeholders.filter(|placeholder| !matches!(placeholder, Placeholder::Recorded(_)));
        let job = graph_console::ConsoleJob {
            session: session.clone(),
            values: known
                .map(|placeholder| (placeholder.clone(), self.fill(placeholder)))
                .collect(),
            out: self.out.to_owned(),
            timeout: target.recipe.timeout,
            interactive: target.kind == Kind::Task,
            gdb: false,
        };
        let names = Vec::from_iter(session.consoles.iter().map(|it| &*it.name)).join(", ");
        helper(
            Helper::Console,
            &job,
            format!("(a console script over {names})"),
        )
    }
}

fn helper(helper: Helper, job: &impl Serialize, shown: String) -> Program {
    let job = serde_json::to_string(job).expect("plain data serialises");
    Program::Helper { helper, job, shown }
}

/// A path that no program can take for an option.
fn as_operand(path: &str) -> String {
    match path.starts_with('-') {
        true => format!("./{path}"),
        false => path.to_owned(),
    }
}
