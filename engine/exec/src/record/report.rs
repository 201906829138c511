//! What a recorder knows once its action has ended.

use super::{Area, Recorder, ThreadContext};
use crate::access::within;
use crate::{Access, Base, Denial, Uncacheable, Use, Used, input_state};
use graph_action::layout::{STATE, join};
use graph_cache::Digest;
use graph_cache::walk::Found;

impl Recorder<'_> {
    /// Adds a file that a depfile lists, from the folder `cwd`.
    pub(crate) fn add_listed(&mut self, cwd: &str, path: &str) {
        let path = if path.starts_with('/') {
            path.to_owned()
        } else {
            join(cwd, path)
        };
        let (end, climbed) = self.resolve(&ThreadContext::default(), 0, &path, true);
        self.note(None, &end.path, Use::Read, climbed);
    }

    pub(crate) fn used(&self) -> Used {
        let each = self
            .inputs
            .iter()
            .flat_map(|(path, uses)| uses.iter().map(move |how| (path, how)));
        let mut own =
            Vec::from_iter(each.map(|(path, how)| Access::Path(Base::Work, path.clone(), how)));
        own.extend(self.others.iter().cloned());
        let hidden = (self.hidden_bases.iter()).filter(|_| self.job.spec.outputs.may_be_read);
        own.extend(hidden.map(|base| Access::Location(*base)));
        own.sort_unstable();
        let (host, uncacheable) = match self.host_trace(&self.host) {
            Ok(host) => (host, self.uncacheable.clone()),
            Err(path) => (Default::default(), Some(Uncacheable::Changed(path))),
        };
        Used {
            own,
            host,
            uncacheable,
            may_have_read_any_input: self.connected,
            denied: self.denials(),
        }
    }

    fn denials(&self) -> Vec<Denial> {
        let (view, spec) = (self.areas.view, self.job.spec);
        let is_there = |name: &str| {
            let is_own = name.split('/').any(|it| it == ".git") || within(STATE, name).is_some();
            !is_own && view.host.root.join(name).exists()
        };
        // In a private copy, what is undeclared is really absent.
        let absent = self.inputs.iter().filter(|(name, _)| {
            spec.policy.writable_inputs
                && input_state(&spec.inputs, name, Use::Look) == Digest::default()
        });
        let absent = absent.filter(|(name, _)| {
            let real = self.areas.real(Base::Work, name).unwrap_or_default();
            self.areas.of(&real) == Area::Writable(Base::Work)
                && Found::on_disk(&real) == Found::Absent
        });
        let absent = absent.map(|(name, _)| match self.missed.contains(name) {
            true => Denial::Read(name.clone()),
            false => Denial::Look(name.clone()),
        });
        let sought = self
            .host
            .paths
            .keys()
            .filter_map(|path| within(&view.toolchain.folder, path));
        let is_missing =
            |name: &&str| !name.is_empty() && !view.toolchain.links.contains_key(*name);
        let programs = sought
            .filter(is_missing)
            .map(|name| Denial::Program(name.to_owned()));
        let mut denied = Vec::from_iter(self.wanted.iter().cloned().chain(absent).chain(programs));
        denied.retain(|denial| match denial {
            Denial::Read(name) => is_there(name),
            Denial::Look(name) => {
                !self.wanted.contains(&Denial::Read(name.clone())) && is_there(name)
            }
            _ => true,
        });
        denied.sort_unstable();
        denied
    }
}
