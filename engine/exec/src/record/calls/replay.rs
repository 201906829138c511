//! Puts back what a call did.

use super::effects::{Effects, Kept, NamedPath};
use super::{CallId, CallTool, Invocation, times};
use crate::access::FileInfo;
use crate::record::{Area, Recorder};
use crate::{Access, Base, Hit, Use};
use graph_cache::clock;
use graph_cache::store::{Content, Entry, Store};
use graph_cache::walk::Found;
use rustix::fs::Timespec;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

const LOST: &str = "its result has left the cache";

/// An output that is in its folder, under its own name unless something else has that.
struct Staged<'e> {
    at: String,
    path: String,
    kept: &'e Kept,
    in_cargo: Option<&'e str>,
    overwrites: bool,
}

impl Recorder<'_> {
    /// Returns what the call printed. After an error nothing has changed, and the call has to run.
    pub(super) fn replay(
        &mut self,
        store: &Store,
        invocation: &Invocation,
        around: Option<CallId>,
        hit: &Hit,
    ) -> Result<Vec<(i32, Vec<u8>)>, String> {
        let effects = effects_of(store, &hit.entry).ok_or(LOST)?;
        let restore = |(descriptor, bytes): &(i32, Vec<u8>)| {
            let bytes = if effects.is_relocated {
                self.areas.paths.restore(bytes)?
            } else {
                bytes.clone()
            };
            matches!(descriptor, 1 | 2).then_some((*descriptor, bytes))
        };
        let printed = effects
            .printed
            .iter()
            .map(restore)
            .collect::<Option<_>>()
            .ok_or(LOST)?;
        let removed: Vec<String> = (effects.removed.iter())
            .map(|(base, name)| self.writable(*base, name))
            .collect::<Option<_>>()
            .ok_or(LOST)?;

        // For the action and the calls around, it is as if the call had run.
        for (access, _) in &hit.trace.own {
            match access {
                Access::Path(base, name, how) => {
                    if let Some(path) = self.areas.real(*base, name) {
                        self.note(around, &path, *how, false);
                    }
                }
                Access::Variable(name) => {
                    self.note_hidden(around, self.bases_in_variable(invocation, name))
                }
                Access::InputAges | Access::Sought(_) | Access::RootName => {
                    self.note_other(around, access.clone())
                }
                Access::OutFolder | Access::Redirected(_) => self.calls.note_other(around, access),
                _ => {}
            }
        }
        self.note_hidden(around, effects.hidden_bases.clone());
        let host = &hit.trace.host;
        self.host.inherited.insert(host.state, host.clone());
        self.calls.for_each_around(around, |call| {
            _ = call.host.inherited.insert(host.state, host.clone())
        });

        let (began, mut staged) = (clock::now(), Vec::new());
        if let Err(error) = self.stage(store, around, hit, &effects, &mut staged) {
            staged
                .iter()
                .rev()
                .for_each(|it| _ = fs::remove_file(&it.at).or_else(|_| fs::remove_dir(&it.at)));
            return Err(if error.kind() == io::ErrorKind::NotFound {
                LOST.to_owned()
            } else {
                error.to_string()
            });
        }
        for path in &removed {
            self.note_write(around, path);
            _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
        }
        self.commit(invocation.tool, began, &hit.entry, &effects, staged)
            .and_then(|()| self.date(began, &effects))
            .map_err(|error| error.to_string())?;
        self.calls.replayed = Some(clock::now());
        self.calls.has_other_outputs |= invocation.tool == CallTool::BuildScript
            && effects
                .outputs
                .iter()
                .any(|((base, _), _)| *base != Base::Cargo);
        (effects.compiles.iter()).for_each(|it| self.report_inner(around, it));
        Ok(printed)
    }

    fn date(&self, began: Timespec, effects: &Effects) -> io::Result<()> {
        let real = |((base, name), _): &(NamedPath, Kept)| self.areas.real(*base, name);
        let ranked = effects.outputs.iter().zip(&effects.ranks);
        let files = ranked.filter_map(|(output, rank)| Some((real(output)?, *rank)));
        match effects.ranks.is_empty() {
            true => Ok(()),
            false => times::put_in_order(began, files),
        }
    }

    /// The real path of a call's output, if `graph` may write there. It does so outside the sandbox.
    fn writable(&mut self, base: Base, name: &str) -> Option<String> {
        let is_plain = |path: &str| {
            path.split('/')
                .skip(1)
                .all(|it| !matches!(it, "" | "." | ".."))
        };
        self.areas.real(base, name).filter(|path| {
            matches!(self.areas.of(path), Area::Writable(_))
                && is_plain(path)
                && self.has_real_way(path)
        })
    }

    fn stage<'e>(
        &mut self,
        store: &Store,
        around: Option<CallId>,
        hit: &Hit,
        effects: &'e Effects,
        staged: &mut Vec<Staged<'e>>,
    ) -> io::Result<()> {
        let lost = || io::Error::from(io::ErrorKind::NotFound);
        for ((base, name), kept) in &effects.outputs {
            let path = self.writable(*base, name).ok_or_else(lost)?;
            self.note(around, &path, Use::Look, false);
            self.note_write(around, &path);
            let at = match (Found::on_disk(&path), kept) {
                (Found::Absent, _) => path.clone(),
                (Found::Folder, Kept::Folder { .. }) => continue,
                (Found::Folder, _) | (_, Kept::Folder { .. }) => return Err(lost()),
                // The call may have written through to the other names.
                _ if fs::symlink_metadata(&path)?.nlink() > 1 => {
                    return Err(io::Error::other(format!("`{path}` has a second name")));
                }
                _ => format!(
                    "{}/.graph-partial-{}",
                    graph_action::layout::split(&path).0,
                    staged.len()
                ),
            };
            let in_cargo = (*base == Base::Cargo).then_some(&**name);
            let restored = |text: &[u8]| self.areas.paths.restore(text).ok_or_else(lost);
            match kept {
                Kept::Folder { .. } => fs::create_dir(&at)?,
                Kept::Symlink(target) => symlink(OsStr::from_bytes(&restored(target)?), &at)?,
                Kept::Text { text, mode } => {
                    let (text, mut file) = (restored(text)?, File::create_new(&at)?);
                    file.write_all(&text)
                        .and_then(|()| file.set_permissions(Permissions::from_mode(*mode)))?;
                }
                Kept::File(position) => {
                    let content = &hit.entry.outputs.get(*position).ok_or_else(lost)?.content;
                    let Content::File { digest, mode, .. } = content else {
                        return Err(lost());
                    };
                    match in_cargo.and_then(|name| self.calls.known.left_over(name, digest)) {
                        Some(old) => take_over(&old, &at, *mode)?,
                        None => store
                            .create(&hit.entry, content, at.as_ref())
                            .map_err(|_| lost())?,
                    }
                }
            }
            staged.push(Staged {
                at,
                path,
                kept,
                in_cargo,
                overwrites: (effects.overwritten.iter()).any(|it| (&it.0, &it.1) == (base, name)),
            });
        }
        Ok(())
    }

    fn commit(
        &mut self,
        tool: CallTool,
        began: Timespec,
        entry: &Entry,
        effects: &Effects,
        staged: Vec<Staged<'_>>,
    ) -> io::Result<()> {
        for Staged {
            at,
            path,
            kept,
            in_cargo,
            overwrites,
        } in staged
        {
            let is_file = || fs::symlink_metadata(&path).is_ok_and(|it| it.is_file());
            if at != path && overwrites && is_file() && fs::copy(&at, &path).is_ok() {
                fs::remove_file(&at)?;
            } else if at != path {
                fs::remove_file(&path).and_then(|()| fs::rename(&at, &path))?;
            }
            // Cargo starts from an empty folder, so it has nothing older to compare these with.
            let is_cargos =
                in_cargo.is_some() && matches!(tool, CallTool::Rustc | CallTool::BuildScript);
            if effects.ranks.is_empty() && !is_cargos {
                times::put_after(&path, began)?;
            }
            if let Kept::File(position) = kept
                && let Content::File { digest, .. } = entry.outputs[*position].content
            {
                self.calls
                    .known
                    .add(FileInfo::of(&path).identity, digest, in_cargo);
            }
        }
        for ((base, name), kept) in effects.outputs.iter().rev() {
            if let (Kept::Folder { mode }, Some(path)) = (kept, self.areas.real(*base, name)) {
                fs::set_permissions(path, Permissions::from_mode(*mode))?;
            }
        }
        Ok(())
    }
}

fn effects_of(store: &Store, entry: &Entry) -> Option<Effects> {
    let mut bytes = Vec::new();
    store
        .contents(entry, entry.log?)
        .ok()?
        .read_to_end(&mut bytes)
        .ok()?;
    postcard::from_bytes(&bytes).ok()
}

/// Moves a file here, and makes it look as if it had just been written.
fn take_over(old: &Path, path: &str, mode: u32) -> io::Result<()> {
    fs::rename(old, path)?;
    fs::set_permissions(path, Permissions::from_mode(mode))?;
    times::touch(path)
}
