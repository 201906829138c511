//! An action's input files, as the API's Merkle tree.

use crate::{BlobSource, Sha, api};
use prost::Message;
use std::collections::BTreeMap;

/// What a worker finds at one path.
#[derive(Clone)]
pub enum RemoteInput {
    File {
        sha: Sha,
        executable: bool,
        source: BlobSource,
    },
    Symlink {
        target: String,
    },
    Folder,
}

/// The digest of the root, and every blob that the server needs for it.
pub(crate) fn build(inputs: &BTreeMap<String, RemoteInput>) -> (Sha, Vec<(Sha, BlobSource)>) {
    let mut blobs = Vec::new();
    let mut folders = BTreeMap::from([("", api::Directory::default())]);
    for (path, input) in inputs {
        for (at, _) in path.match_indices('/') {
            folders.entry(&path[..at]).or_default();
        }
        if let RemoteInput::Folder = input {
            folders.entry(path).or_default();
        }
    }
    // In the order of their paths, the names of one folder are in the order that the API demands.
    for (path, input) in inputs {
        // Files that were declared by way of a symlink make it a folder.
        if folders.contains_key(path.as_str()) {
            continue;
        }
        let (parent, name) = split(path);
        let parent = folders.entry(parent).or_default();
        match input {
            RemoteInput::File {
                sha,
                executable,
                source,
            } => {
                blobs.push((*sha, source.clone()));
                parent.files.push(api::FileNode {
                    name,
                    digest: Some(sha.api()),
                    is_executable: *executable,
                    node_properties: None,
                });
            }
            RemoteInput::Symlink { target } => parent.symlinks.push(api::SymlinkNode {
                name,
                target: target.clone(),
                node_properties: None,
            }),
            RemoteInput::Folder => {}
        }
    }
    // A folder sorts after its parent, so the last one is always complete.
    loop {
        let (path, mut folder) = folders.pop_last().expect("the root goes last");
        folder.directories.reverse();
        let (sha, source) = BlobSource::bytes(folder.encode_to_vec());
        blobs.push((sha, source));
        if path.is_empty() {
            return (sha, blobs);
        }
        let (parent, name) = split(path);
        let digest = Some(sha.api());
        let siblings = &mut folders.entry(parent).or_default().directories;
        siblings.push(api::DirectoryNode { name, digest });
    }
}

fn split(path: &str) -> (&str, String) {
    let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
    (parent, name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_are_in_canonical_order() {
        let link = || RemoteInput::Symlink { target: "t".into() };
        let inputs = [
            ("a.b/l", link()),
            ("a/l", link()),
            ("a", link()),
            ("é", link()),
            ("Z", link()),
            ("B", RemoteInput::Folder),
        ];
        let (root, _) = build(&inputs.map(|(path, input)| (path.into(), input)).into());

        let encode = |links: &[&str], folders: &[(&str, Sha)]| {
            let mut folder = api::Directory::default();
            for name in links {
                folder.symlinks.push(api::SymlinkNode {
                    name: name.to_string(),
                    target: "t".into(),
                    node_properties: None,
                });
            }
            for (name, sha) in folders {
                let (name, digest) = (name.to_string(), Some(sha.api()));
                folder.directories.push(api::DirectoryNode { name, digest });
            }
            Sha::of(&folder.encode_to_vec())
        };
        let (empty, inner) = (encode(&[], &[]), encode(&["l"], &[]));
        let folders = [("B", empty), ("a", inner), ("a.b", inner)];
        assert_eq!(root, encode(&["Z", "é"], &folders));
    }
}
