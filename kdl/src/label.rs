//! The names of targets, and patterns over them.

use crate::name;
use serde::{Deserialize, Serialize};
use std::fmt;

/// `//package:name`. The root package is the empty string.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Label {
    pub package: String,
    pub name: String,
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "//{}:{}", self.package, self.name)
    }
}

/// A choice of targets.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Pattern {
    /// `//pkg:name`, or `:name` in a target file.
    Exact(Label),
    /// `//pkg:*`
    Package(String),
    /// `//pkg/...`, or `//...` for the empty string.
    Beneath(String),
    /// `//pkg/...:name`
    NamedBeneath { above: String, name: String },
    /// A bare name, which only one target may have.
    Name(String),
}

impl Label {
    /// Reads `//pkg:name`, or `:name` of `package`.
    pub(crate) fn parse(text: &str, package: &str) -> Result<Self, String> {
        match Pattern::parse(text, Some(package))? {
            Pattern::Exact(label) => Ok(label),
            _ => Err(format!(
                "`{text}` is a wildcard, but one target is needed here"
            )),
        }
    }
}

impl Pattern {
    /// Reads a pattern of a target file of `package`, or with `None`, of the command line. There,
    /// `:name` is of the root package and `//pkg` means `//pkg:*`.
    pub fn parse(text: &str, package: Option<&str>) -> Result<Self, String> {
        let checked = |package: &str| name::check_package(package).map(|()| package.to_owned());
        let within = |package: String, name: &str| match name {
            "*" => Ok(Self::Package(package)),
            _ => name::check_target(name).map(|()| {
                Self::Exact(Label {
                    package,
                    name: name.into(),
                })
            }),
        };
        if let Some(name) = text.strip_prefix(':') {
            return within(package.unwrap_or_default().into(), name);
        }
        let Some(path) = text.strip_prefix("//") else {
            if text.contains(':') || text.ends_with("...") {
                let meant = text.trim_start_matches("./").trim_start_matches('/');
                return Err(format!(
                    "`{text}` is not a label: did you mean `//{meant}`?"
                ));
            }
            name::check_target(text)?;
            return Ok(match package {
                Some(package) => Self::Exact(Label {
                    package: package.into(),
                    name: text.into(),
                }),
                None => Self::Name(text.into()),
            });
        };
        let (whole, name) = path.split_once(':').unwrap_or((path, "*"));
        if let Some(above) = whole
            .strip_suffix("/...")
            .or((whole == "...").then_some(""))
        {
            let above = checked(above)?;
            return match name {
                "*" => Ok(Self::Beneath(above)),
                _ => name::check_target(name).map(|()| Self::NamedBeneath {
                    above,
                    name: name.into(),
                }),
            };
        }
        match (path.split_once(':'), package) {
            (Some((package, name)), _) => within(checked(package)?, name),
            (None, None) => checked(path.trim_end_matches('/')).map(Self::Package),
            (None, Some(_)) => Err(format!("`{text}` names no target: write `{text}:NAME`")),
        }
    }

    /// Whether the label fits. Leaving out tasks and `manual` targets is the caller's part.
    pub fn matches(&self, label: &Label) -> bool {
        let is_beneath = |above: &str| {
            let rest = label.package.strip_prefix(above);
            above.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        match self {
            Self::Exact(exact) => exact == label,
            Self::Package(package) => *package == label.package,
            Self::Beneath(above) => is_beneath(above),
            Self::NamedBeneath { above, name } => *name == label.name && is_beneath(above),
            Self::Name(name) => *name == label.name,
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(label) => label.fmt(f),
            Self::Package(package) => write!(f, "//{package}:*"),
            Self::Beneath(above) if above.is_empty() => f.write_str("//..."),
            Self::Beneath(above) => write!(f, "//{above}/..."),
            Self::NamedBeneath { above, name } => {
                write!(f, "{}:{name}", Self::Beneath(above.clone()))
            }
            Self::Name(name) => f.write_str(name),
        }
    }
}
