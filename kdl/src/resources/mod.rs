//! Boards, pools and requests for them.

mod lab;
mod needs;
#[cfg(test)]
mod tests;

pub(crate) use lab::lower_lab;
pub(crate) use needs::lower_needs;

use crate::Spanned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

/// The resources of a workspace or of a host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lab {
    pub resources: Vec<Resource>,
    pub pools: Vec<Pool>,
}

/// `resource "board-phytiumpi" { … }`
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resource {
    /// Safe as part of a file's name.
    pub name: String,
    /// How many may hold it at once.
    pub slots: u32,
    /// The machine that it is plugged into, unless that is this one.
    pub host: Option<SshHost>,
    pub pools: Vec<String>,
    pub attrs: BTreeMap<String, String>,
    /// Open to the holder.
    pub paths: Vec<String>,
    /// Users and groups. Empty allows everybody.
    pub allow: Vec<String>,
    pub reset: Option<Hook>,
    pub release: Option<Hook>,
}

/// `host "ci@lab1" graph="bin/graph" timeout="20s"`
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SshHost {
    /// As `ssh` takes it. It never begins with `-`.
    pub destination: String,
    /// The `graph` program on that machine.
    pub program: String,
    /// That machine frees the board of a client that has been silent for this long.
    pub timeout: Duration,
}

/// A `reset` or `release` command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hook {
    pub argv: Vec<String>,
    pub timeout: Duration,
}

/// `pool "arm" { … }`. A pool that only `pools` mentions exists too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pool {
    pub name: String,
    pub weights: Option<Weights>,
}

/// How much each part of a score counts, in thousandths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Weights {
    pub success: u32,
    pub fatigue: u32,
    pub age: u32,
}

/// One argument of `needs`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Need {
    /// A resource or a pool.
    pub name: Spanned<String>,
    /// `as=`
    pub alias: Option<String>,
    pub wait: Option<Duration>,
    /// The hold ends by itself after this long. Only `graph resources hold` sets it.
    pub limit: Option<Duration>,
    /// Applied in order.
    pub filters: Vec<BoardFilter>,
    /// On this many different boards; with `one_per`, for each value.
    pub count: Option<u32>,
    pub one_per: Option<String>,
    pub weights: Option<Weights>,
}

/// Narrows the boards that a request may have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BoardFilter {
    /// The board has the attribute, and it meets every bound that is given.
    Where {
        attribute: String,
        is: Option<String>,
        min: Option<String>,
        max: Option<String>,
    },
    Any(Vec<BoardFilter>),
    Top {
        count: u32,
        by: String,
    },
}

impl Lab {
    /// The resource of that name.
    pub fn resource(&self, name: &str) -> Option<&Resource> {
        self.resources.iter().find(|resource| resource.name == name)
    }

    /// The weights that a pool declares.
    pub fn weights(&self, pool: &str) -> Option<Weights> {
        self.pools.iter().find(|it| it.name == pool)?.weights
    }

    /// Adds what `other` declares under names that this lab does not use.
    pub fn fill_from(&mut self, other: &Self) {
        for resource in &other.resources {
            if self.resource(&resource.name).is_none() {
                self.resources.push(resource.clone());
            }
        }
        for pool in &other.pools {
            if self.pools.iter().all(|known| known.name != pool.name) {
                self.pools.push(pool.clone());
            }
        }
    }
}

impl Resource {
    /// An exclusive resource with nothing but a name.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            slots: 1,
            host: None,
            pools: Vec::new(),
            attrs: BTreeMap::new(),
            paths: Vec::new(),
            allow: Vec::new(),
            reset: None,
            release: None,
        }
    }

    /// The day that its `added` attribute names.
    pub fn added(&self) -> Option<SystemTime> {
        date(self.attribute("added")?)
    }

    /// One of its `attrs`, or `name`, or `host` if it has one.
    pub fn attribute(&self, attribute: &str) -> Option<&str> {
        match attribute {
            "name" => Some(&self.name),
            "host" if !self.attrs.contains_key(attribute) => Some(&self.host.as_ref()?.destination),
            _ => self.attrs.get(attribute).map(String::as_str),
        }
    }
}

fn date(text: &str) -> Option<SystemTime> {
    humantime::parse_rfc3339(&format!("{text}T00:00:00Z")).ok()
}

impl Default for Weights {
    fn default() -> Self {
        Self {
            success: 4000,
            fatigue: 1000,
            age: 250,
        }
    }
}

impl Need {
    /// A request for a resource, or for any member of a pool.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: Spanned {
                value: name.into(),
                span: crate::Span::default(),
            },
            alias: None,
            wait: None,
            limit: None,
            filters: Vec::new(),
            count: None,
            one_per: None,
            weights: None,
        }
    }

    /// What `{{alias.attribute}}` calls the board: `as=`, or else the name asked for.
    pub fn alias(&self) -> &str {
        self.alias.as_deref().unwrap_or(&self.name.value)
    }

    /// Whether the target runs once for each of several boards.
    pub fn fans_out(&self) -> bool {
        self.count.is_some() || self.one_per.is_some()
    }
}

impl BoardFilter {
    /// Keeps the boards that have the attribute at all.
    pub fn has(attribute: &str) -> Self {
        Self::Where {
            attribute: attribute.to_owned(),
            is: None,
            min: None,
            max: None,
        }
    }
}

/// As it is written in a target file.
impl std::fmt::Display for BoardFilter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Where {
                attribute,
                is,
                min,
                max,
            } => {
                write!(f, "where {attribute:?}")?;
                for (key, bound) in [("is", is), ("min", min), ("max", max)] {
                    if let Some(bound) = bound {
                        write!(f, " {key}={bound:?}")?;
                    }
                }
                Ok(())
            }
            Self::Any(filters) => {
                let filters: Vec<_> = filters.iter().map(Self::to_string).collect();
                write!(f, "any {{ {} }}", filters.join("; "))
            }
            Self::Top { count, by } => write!(f, "top {count} by={by:?}"),
        }
    }
}
