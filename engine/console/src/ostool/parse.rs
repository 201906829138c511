//! Reads a run file, and refuses what ostool refuses.

use super::keys::{self, IgnoredKey};
use super::run_file::{RunFile, ShellCheckStep};
use super::variables::RunFileVariables;
use graph_kdl::{Diagnostic, Span};
use serde::Deserialize;
use std::ops::Range;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub(super) fn parse(toml: &[u8], variables: RunFileVariables<'_>) -> Result<RunFile, Diagnostic> {
    let mut parser = RunFileParser { variables };
    let text = str::from_utf8(toml).map_err(|_| {
        (parser.mistake("this run file is not UTF-8 text", 0..0)).help("save it as UTF-8")
    })?;
    let mut root = DeTable::parse(text).map_err(|error| parser.invalid(&error))?;
    let table = root.get_mut();
    let mut ignored = parser.take_unknown(table, &keys::top_level())?;
    if let Some(DeValue::Table(net)) = table.get_mut("net").map(Spanned::get_mut) {
        ignored.extend(parser.take_unknown(net, keys::IN_NET)?);
    }
    parser.expand_table(table)?;
    let places: Vec<(String, Range<usize>)> = (table
        .keys()
        .map(|key| (key.get_ref().to_string(), key.span())))
    .collect();
    let file = RunFile::deserialize(toml::de::Deserializer::from(root))
        .map_err(|error| parser.invalid(&error))?;
    parser.check(&file, &places)?;
    Ok(RunFile {
        keys: places.into_iter().map(|(key, _)| key).collect(),
        ignored,
        ..file
    })
}

struct RunFileParser<'a> {
    variables: RunFileVariables<'a>,
}

impl RunFileParser<'_> {
    fn span(&self, place: Range<usize>) -> Span {
        Span {
            file: Some(self.variables.path.into()),
            start: place.start,
            len: place.len(),
        }
    }

    fn mistake(&self, message: impl Into<String>, place: Range<usize>) -> Diagnostic {
        Diagnostic::new(message, &self.span(place))
    }

    fn invalid(&self, error: &toml::de::Error) -> Diagnostic {
        self.mistake(error.message(), error.span().unwrap_or_default())
    }

    fn take_unknown(
        &self,
        table: &mut DeTable<'_>,
        known: &[&str],
    ) -> Result<Vec<IgnoredKey>, Diagnostic> {
        let unknown = table
            .keys()
            .filter(|key| !known.contains(&&**key.get_ref()));
        let ignored: Vec<IgnoredKey> = unknown
            .map(|key| IgnoredKey::new(key.get_ref(), self.span(key.span()), known))
            .collect::<Result<_, _>>()?;
        for key in &ignored {
            table.remove(key.name.as_str());
        }
        Ok(ignored)
    }

    /// A string that comes out empty, as from a variable that is not set, counts as absent.
    fn expand_table(&mut self, table: &mut DeTable<'_>) -> Result<(), Diagnostic> {
        let mut absent = Vec::new();
        for (key, value) in table.iter_mut() {
            self.expand(key.get_ref(), value)?;
            if value.get_ref().as_str() == Some("") {
                absent.push(key.clone());
            }
        }
        for key in &absent {
            table.remove(key);
        }
        Ok(())
    }

    fn expand(&mut self, key: &str, value: &mut Spanned<DeValue<'_>>) -> Result<(), Diagnostic> {
        let place = value.span();
        match value.get_mut() {
            // A step that lost its command would test something else, so there an empty string stays.
            DeValue::Table(step) if key == "shell_check_steps" => {
                for (key, value) in step.iter_mut() {
                    self.expand(key.get_ref(), value)?;
                }
            }
            DeValue::Table(table) => self.expand_table(table)?,
            DeValue::Array(items) => {
                for item in items.iter_mut() {
                    self.expand(key, item)?;
                }
            }
            DeValue::Integer(number) if key == "baud_rate" || key.ends_with("_addr") => {
                *value.get_mut() = DeValue::String(number.to_string().into());
            }
            DeValue::String(text) => {
                *text = self.variables.replace(text).into();
                if key.ends_with("_regex") {
                    regex::bytes::Regex::new(text)
                        .map_err(|error| self.mistake(error.to_string(), place))?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn check(&self, file: &RunFile, places: &[(String, Range<usize>)]) -> Result<(), Diagnostic> {
        let place = |key: &str| Some(places.iter().find(|(known, _)| known == key)?.1.clone());
        if places.is_empty() {
            let mistake = self.mistake("this run file sets nothing", 0..0);
            return Err(mistake.help("fill it in, or remove `config=`"));
        }
        if !file.shell_check_steps.is_empty()
            && let Some(older) = place("shell_prefix").or(place("shell_init_cmd"))
        {
            let mistake = self.mistake("this key is of the form before `shell_check_steps`", older);
            return Err(mistake.help("move it into a step, as `shell_prefix` or `shell_cmd`"));
        }
        if let Some(command) = place("shell_init_cmd").filter(|_| file.shell_prefix.is_none()) {
            let mistake = self.mistake("`shell_init_cmd` has no prompt to wait for", command);
            return Err(mistake.help("add `shell_prefix`"));
        }
        let mut has_prompt = false;
        for step in &file.shell_check_steps {
            has_prompt |= step.get_ref().shell_prefix.is_some();
            if let Some((message, help)) = mistake_in(step.get_ref(), has_prompt) {
                return Err(self.mistake(message, step.span()).help(help));
            }
        }
        Ok(())
    }
}

/// What is wrong with a step, and the cure.
fn mistake_in(step: &ShellCheckStep, has_prompt: bool) -> Option<(&'static str, &'static str)> {
    let lists = [&step.success_regex, &step.fail_regex];
    let lists = || lists.into_iter().flatten();
    let mut texts = (step.shell_prefix.iter().chain(&step.shell_cmd)).chain(lists().flatten());
    let (has_command, has_success) = (step.shell_cmd.is_some(), step.success_regex.is_some());
    Some(
        if texts.any(|it| it.trim().is_empty()) || lists().any(Vec::is_empty) {
            (
                "this step has a value that is empty",
                "fill it in or leave its key out; is its variable set?",
            )
        } else if has_command && !has_prompt {
            (
                "this step's `shell_cmd` has no prompt to wait for",
                "add `shell_prefix`",
            )
        } else if !has_success && (!has_command || step.fail_regex.is_some()) {
            (
                "nothing says when this step has passed",
                "add `success_regex`",
            )
        } else if step.timeout == Some(0) {
            (
                "this step's `timeout` is 0",
                "give it some seconds, or leave it out",
            )
        } else if step.timeout.is_some() && !has_command {
            (
                "a step's `timeout` starts at its `shell_cmd`, and this step has none",
                "set `timeout` at the top of the file",
            )
        } else {
            return None;
        },
    )
}
