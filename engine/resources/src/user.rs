//! Who is asking.

use graph_kdl::resources::Resource;
use nix::unistd;
use serde::{Deserialize, Serialize};

/// The one who holds a resource or waits for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Requester {
    /// The target's label, or what a person is doing.
    pub purpose: String,
    pub user: String,
    /// The `graph` process.
    pub pid: u32,
}

/// The names that `allow` can give a user by.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub name: String,
    pub groups: Vec<String>,
}

impl User {
    /// The effective user. A user or group with no name goes by its number.
    pub fn current() -> Self {
        let uid = unistd::geteuid();
        let user = unistd::User::from_uid(uid).ok().flatten();
        let gids = unistd::getgroups().unwrap_or_default();
        let groups = gids.into_iter().chain([unistd::getegid()]).map(|gid| {
            let group = unistd::Group::from_gid(gid).ok().flatten();
            group.map_or_else(|| gid.to_string(), |group| group.name)
        });
        Self {
            name: user.map_or_else(|| uid.to_string(), |user| user.name),
            groups: groups.collect(),
        }
    }

    /// Whether the resource's `allow` admits this user.
    pub fn is_allowed(&self, resource: &Resource) -> bool {
        let mut names = self.groups.iter().chain([&self.name]);
        resource.allow.is_empty() || names.any(|name| resource.allow.contains(name))
    }
}

impl std::fmt::Display for Requester {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let text = format!("{} ({}, pid {})", self.purpose, self.user, self.pid);
        f.write_str(&printable(&text))
    }
}

/// Another user's text, which must not steer this user's terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, "?")
}
