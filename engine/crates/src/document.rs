//! Cargo's TOML files, and mistakes in them.

use crate::FileTree;
use graph_cache::Digest;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::ops::Range;
use std::sync::Arc;
use toml::{Table, Value};

/// A mistake in one of Cargo's files.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ManifestError {
    pub message: String,
    pub file: String,
    /// The bytes at fault.
    pub span: Range<usize>,
}

pub(crate) struct TomlFile {
    pub(crate) path: String,
    pub(crate) table: Table,
    bytes: Arc<[u8]>,
}

impl TomlFile {
    /// `None` if there is no such file.
    pub(crate) fn read(files: &dyn FileTree, path: &str) -> Result<Option<Self>, ManifestError> {
        let Some(bytes) = files.read(path) else {
            return Ok(None);
        };
        Ok(Some(Self {
            path: path.into(),
            table: parse(path, &bytes)?,
            bytes,
        }))
    }

    /// A mistake at the first place where the word `culprit` is written.
    pub(crate) fn error(&self, culprit: &str, message: String) -> ManifestError {
        let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
        let span = memchr::memmem::find_iter(&self.bytes, culprit)
            .map(|start| start..start + culprit.len())
            .find(|span| {
                !self.bytes[..span.start].last().is_some_and(in_word)
                    && !self.bytes.get(span.end).is_some_and(in_word)
            });
        ManifestError {
            message,
            file: self.path.clone(),
            span: span.unwrap_or_default(),
        }
    }
}

pub(crate) fn parse<T: DeserializeOwned>(path: &str, bytes: &[u8]) -> Result<T, ManifestError> {
    toml::from_slice(bytes).map_err(|error| ManifestError {
        message: format!("{path} is broken: {}", error.message()),
        file: path.into(),
        span: error.span().unwrap_or_default(),
    })
}

/// The value under a chain of keys.
pub(crate) fn get<'a>(table: &'a Table, keys: &[&str]) -> Option<&'a Value> {
    let (first, rest) = keys.split_first()?;
    rest.iter()
        .try_fold(table.get(*first)?, |value, key| value.get(key))
}

pub(crate) fn text<'a>(table: &'a Table, keys: &[&str]) -> Option<&'a str> {
    get(table, keys)?.as_str()
}

/// The items of an array.
pub(crate) fn items(value: Option<&Value>) -> impl Iterator<Item = &Value> {
    value.and_then(Value::as_array).into_iter().flatten()
}

/// The entries of a table.
pub(crate) fn entries(value: Option<&Value>) -> impl Iterator<Item = (&String, &Value)> {
    value.and_then(Value::as_table).into_iter().flatten()
}

/// Digests TOML values through JSON, which unlike our binary format keeps their types apart.
pub(crate) fn digest(meaning: &impl Serialize) -> Digest {
    Digest::of(serde_json::to_vec(meaning).expect("TOML's keys are text"))
}
