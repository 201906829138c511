//! The flat form in which a target is saved.

use crate::body::{has_outputs, mentions};
use crate::layout::split_label;
use graph_cache::{Digest, Hasher, Packed, encode};
use graph_kdl::{Body, Kind, Target};
use serde::{Deserialize, Serialize};

/// What the graph needs of a target, read in place. The rest stays packed until it has to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head<'a> {
    pub label: &'a str,
    pub kind: Kind,
    pub tags: Vec<&'a str>,
    /// Whether it writes to an output folder.
    pub has_outputs: bool,
    /// It is a task, or has `sandbox #false`.
    pub is_unconfined: bool,
    /// Changes with anything in a target file that could change its sources or its result.
    pub definition: &'a Digest,
    /// With spaces between them.
    mentions: &'a str,
    /// What [`Self::target`] unpacks.
    pub packed: Packed<'a>,
}

impl<'a> Head<'a> {
    pub fn package(&self) -> &'a str {
        split_label(self.label).0
    }

    pub fn name(&self) -> &'a str {
        split_label(self.label).1
    }

    /// The labels and wildcard patterns that it names, sorted.
    pub(crate) fn mentions(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.mentions.split_ascii_whitespace()
    }

    /// The parts of a `fetch`'s URL that must be neither saved nor shown.
    pub fn secrets(&self) -> Vec<String> {
        match (self.kind == Kind::Fetch).then(|| self.target().recipe.body) {
            Some(Body::Fetch(fetch)) => fetch.secrets().map(Into::into).collect(),
            _ => Vec::new(),
        }
    }

    /// The declaration, without its places.
    pub fn target(&self) -> Target {
        self.packed.unpack()
    }
}

/// `settings` is the digest of the settings that sources depend on.
pub(crate) fn encode_head(target: &Target, settings: &Digest) -> Vec<u8> {
    let mut mentions: Vec<String> = mentions(target)
        .iter()
        .map(|(pattern, _)| pattern.to_string())
        .collect();
    mentions.sort_unstable();
    mentions.dedup();
    let packed = encode(target);
    encode(&Head {
        label: &target.label.to_string(),
        kind: target.kind,
        tags: target.tags.iter().map(String::as_str).collect(),
        has_outputs: has_outputs(target),
        is_unconfined: target.kind == Kind::Task || target.recipe.unconfined,
        definition: &Hasher::default().digest(settings).field(&packed).finish(),
        mentions: &mentions.join(" "),
        packed: Packed(&packed),
    })
}
