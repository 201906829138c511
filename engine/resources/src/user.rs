//! Who is asking.

use graph_kdl::resources::Resource;
use nix::unistd;
use serde::{Deserialize, Serialize};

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
