//! Values that stay true for as long as the files that they were made from are unchanged.

use super::{BuildDatabase, Name};
use crate::{Digest, Root, Stamp};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::fs;

/// One path that a value was made from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Observation<'a> {
    #[serde(borrow)]
    pub path: Cow<'a, str>,
    pub stamp: Stamp,
    /// The digest of its bytes, where they were read: a new stamp on the same bytes is no change.
    pub content: Option<Digest>,
}

impl<'a> Observation<'a> {
    /// It is a folder and no symlink, whatever it holds.
    pub fn of_folder(path: &'a str) -> Self {
        Self {
            path: path.into(),
            stamp: Stamp::ANY_FOLDER,
            content: None,
        }
    }

    /// Stamps the path now.
    pub fn of(root: &Root, path: impl Into<String>) -> Self {
        let path = path.into();
        Self {
            stamp: root.stamp(&path),
            path: path.into(),
            content: None,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Memo<'a, T> {
    context: Digest,
    #[serde(borrow)]
    observations: Vec<Observation<'a>>,
    value: T,
}

impl BuildDatabase {
    /// What [`Self::remember`] saved, if the context is the same and no observed path has changed.
    pub fn remembered<'a, T: Serialize + Deserialize<'a>>(
        &'a self,
        root: &Root,
        name: Name<'_>,
        context: Digest,
    ) -> Option<T> {
        let mut memo = self
            .get::<Memo<'a, T>>(name)
            .filter(|memo| memo.context == context)?;
        let mut restamped = false;
        for observation in &mut memo.observations {
            let now = root.stamp(&*observation.path);
            if !observation.stamp.holds(now) {
                if observation.content? != Digest::of(fs::read(root.join(&*observation.path)).ok()?)
                {
                    return None;
                }
                (observation.stamp, restamped) = (now, true);
            }
        }
        if restamped {
            self.put::<()>(name, &memo);
        }
        Some(memo.value)
    }

    /// `context` is the digest of all that the value rests on besides files.
    pub fn remember<'a, T: Deserialize<'a>>(
        &'a self,
        name: Name<'_>,
        context: Digest,
        observations: Vec<Observation<'_>>,
        value: &impl Serialize,
    ) -> T {
        self.put::<Memo<'a, T>>(
            name,
            &Memo {
                context,
                observations,
                value,
            },
        )
        .value
    }
}
