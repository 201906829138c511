//! ostool's run files, for QEMU and for a board under U-Boot.

mod follow;
mod needs;

pub use needs::{ConfigNeeds, config_needs};

use graph_kdl::{Diagnostic, Span};
use serde::Deserialize;
use std::ops::Range;
use toml::de::{DeTable, DeValue};

/// A run file, with its variables replaced.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) success_regex: Vec<String>,
    pub(crate) fail_regex: Vec<String>,
    /// In seconds, and 0 for none.
    pub(crate) timeout: Option<u64>,
    pub(crate) shell_prefix: Option<String>,
    pub(crate) shell_init_cmd: Option<String>,

    pub(crate) args: Vec<String>,
    pub(crate) to_bin: bool,
    pub(crate) uefi: bool,

    pub(crate) serial: Option<String>,
    pub(crate) baud_rate: Option<String>,
    pub(crate) dtb_file: Option<String>,
    pub(crate) kernel_load_addr: Option<String>,
    pub(crate) fit_load_addr: Option<String>,
    pub(crate) board_reset_cmd: Option<String>,
    pub(crate) board_power_off_cmd: Option<String>,
    pub(crate) uboot_cmd: Vec<String>,
    pub(crate) net: Net,

    /// The keys that the file sets.
    #[serde(skip)]
    keys: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Net {
    pub(crate) interface: Option<String>,
    pub(crate) board_ip: Option<String>,
    pub(crate) gatewayip: Option<String>,
    pub(crate) netmask: Option<String>,
    pub(crate) tftp_dir: Option<String>,
}

impl Config {
    pub(crate) fn read(
        path: &str,
        toml: &[u8],
        temporary: &str,
        env: &mut dyn FnMut(&str) -> String,
    ) -> Result<Self, Diagnostic> {
        let mut file = File {
            path,
            temporary,
            env,
        };
        let text = str::from_utf8(toml).map_err(|_| {
            (file.mistake("this run file is not UTF-8 text", 0..0)).help("save it as UTF-8")
        })?;
        let mut table = DeTable::parse(text).map_err(|error| file.invalid(&error))?;
        file.expand_table(table.get_mut())?;
        let keys: Vec<String> =
            (table.get_ref().keys().map(|key| key.get_ref().to_string())).collect();
        let config = Self::deserialize(toml::de::Deserializer::from(table))
            .map_err(|error| file.invalid(&error))?;
        if config.shell_init_cmd.is_some() && config.shell_prefix.is_none() {
            let start = text.find("shell_init_cmd").unwrap_or_default();
            return Err(file
                .mistake("`shell_init_cmd` has no prompt to wait for", start..start)
                .help("add `shell_prefix`"));
        }
        if keys.is_empty() {
            return Err(file
                .mistake("this run file sets nothing", 0..0)
                .help("fill it in, or remove `config=`"));
        }
        Ok(Self { keys, ..config })
    }

    /// The first of these keys that the file sets.
    pub(crate) fn first_of(&self, keys: &[&str]) -> Option<&str> {
        (self.keys.iter().map(String::as_str)).find(|key| keys.contains(key))
    }
}

/// The file being read, and what its variables stand for.
struct File<'a> {
    path: &'a str,
    temporary: &'a str,
    env: &'a mut dyn FnMut(&str) -> String,
}

impl File<'_> {
    fn mistake(&self, message: impl Into<String>, place: Range<usize>) -> Diagnostic {
        let span = Span {
            file: Some(self.path.into()),
            start: place.start,
            len: place.len(),
        };
        Diagnostic::new(message, &span)
    }

    fn invalid(&self, error: &toml::de::Error) -> Diagnostic {
        self.mistake(error.message(), error.span().unwrap_or_default())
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

    fn expand(
        &mut self,
        key: &str,
        value: &mut toml::Spanned<DeValue<'_>>,
    ) -> Result<(), Diagnostic> {
        let place = value.span();
        match value.get_mut() {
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
                *text = self.replace_variables(text).into();
                if key.ends_with("_regex") {
                    regex::bytes::Regex::new(text)
                        .map_err(|error| self.mistake(error.to_string(), place))?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Any other `${…}` stays, for it belongs to a shell or to U-Boot.
    fn replace_variables(&mut self, mut rest: &str) -> String {
        let mut text = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            text += before;
            let (name, tail) = after.split_at(after.find(['}', '$']).unwrap_or(after.len()));
            let known = tail
                .strip_prefix('}')
                .and_then(|tail| Some((self.variable(name)?, tail)));
            let (value, tail) = known.unwrap_or(("${".to_owned(), after));
            text += &value;
            rest = tail;
        }
        text + rest
    }

    fn variable(&mut self, name: &str) -> Option<String> {
        Some(match name {
            "workspace" | "workspaceFolder" => ".".to_owned(),
            "package" => self
                .path
                .rsplit_once('/')
                .map_or(".", |(folder, _)| folder)
                .to_owned(),
            "tmpDir" => self.temporary.to_owned(),
            _ => (self.env)(name.strip_prefix("env:")?),
        })
    }
}
