//! What is kept of an action that has run.

use super::execute::{Run, is_unchanged};
use super::spills::found_in;
use super::tie::tied;
use super::{Reads, hints};
use crate::checkout::log_path;
use crate::error::{Context, Halt};
use crate::receipt::{LogPlace, Record};
use crate::{Event, Verdict};
use graph_cache::{FileKind, Stamp, parallel};
use graph_kdl::Kind;
use rustc_hash::FxHashSet;
use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::SystemTime;

impl Run<'_, '_> {
    /// Takes the outputs, and stores them if they can be trusted to follow from the key.
    pub(super) fn keep(
        &mut self,
        record: &mut Record,
        began: SystemTime,
        flaky: bool,
    ) -> Result<(), Halt> {
        let (round, opened, action) = (self.round, self.opened, self.action);
        let captured = action.capture(&action.ties(round.root, opened))?;
        record.reads = Reads::of(opened, action, &self.folders.0, round.root, &self.folders.1)?;
        (record.outputs, record.key) = (
            action.made(&captured),
            action.key(round, opened, record.reads.as_ref()),
        );
        record.verdict = if flaky {
            Verdict::Flaky
        } else {
            Verdict::Passed
        };
        let spilled = found_in(&self.secrets, &record.outputs).cannot("read an output")?;
        if spilled.is_some() {
            round.spills.add(opened.head.label, &self.secrets);
        }
        if flaky || !opened.is_cacheable() {
            return Ok(());
        }
        let warn = |why: String| {
            (round.sink)(&Event::Warning(&format!(
                "{} is not cached: {why}",
                action.name(opened)
            )))
        };
        let edited = record.reads.as_ref().and_then(|reads| {
            reads
                .edited_since(round, opened, action, began)
                .map(str::to_owned)
        });
        if let Some(path) = edited.or_else(|| self.edited_input()) {
            warn(format!("`{path}` changed while it ran"));
            return Ok(());
        }
        if let Some((name, path)) = spilled {
            warn(format!("its output `{path}` holds the secret {name}"));
            return Ok(());
        }
        record.reusable = true;
        if captured.has_match {
            record.key = tied(record.key, round.root);
        }
        let stored = round.store.put(
            &record.key,
            &captured,
            Path::new(&action.out),
            &self.log,
            self.duration,
        );
        let listed = || {
            record
                .reads
                .as_ref()
                .map_or(Ok(()), |reads| reads.store(round.store, &action.base))
        };
        stored.and_then(|()| listed()).cannot(format_args!(
            "write to the cache `{}`",
            round.store.dir().display()
        ))?;
        action.share(round, opened, record, true);
        record.log = if self.log.is_empty() || round.store.read_only() {
            LogPlace::Nowhere
        } else {
            LogPlace::Store
        };
        Ok(())
    }

    fn edited_input(&self) -> Option<String> {
        let kit = &self.opened.kit;
        let readable: FxHashSet<&[u8]> = self
            .opened
            .sources
            .readable
            .iter()
            .map(String::as_bytes)
            .collect();
        let is_keyed_by_meaning = |(path, stamp): &(&CStr, Stamp)| {
            stamp.kind() != FileKind::Folder && readable.contains(path.to_bytes())
        };
        let stamps = kit
            .tools
            .iter()
            .chain(&kit.system)
            .flat_map(|tool| tool.keyed)
            .chain(self.shared_grants().folders.list())
            .chain(self.opened.seen.list().filter(is_keyed_by_meaning));
        let mut others = stamps.filter(|(path, stamp)| !stamp.agrees(Stamp::of(*path)));
        let (inputs, opened, produced): (Vec<_>, _, _) =
            (self.inputs().collect(), self.opened, &self.produced);
        let edited = parallel::map(&inputs, 2048, |input| {
            (!is_unchanged(opened, produced, input)).then_some(input)
        });
        edited
            .into_iter()
            .flatten()
            .next()
            .map(|input| input.path.clone())
            .or_else(|| Some(others.next()?.0.to_string_lossy().into_owned()))
    }

    /// Finishes the record, and tells the renderers.
    pub(super) fn report(&mut self, record: &mut Record, result: &Result<(), Halt>) {
        let (round, opened, action) = (self.round, self.opened, self.action);
        let mut hints = Vec::new();
        record.duration = self.duration;
        if let Err(halt) = result {
            (record.verdict, record.reusable) = (Verdict::of(result), false);
            if !self.executed && record.verdict != Verdict::Failed {
                return;
            }
            record.outputs.clear();
            record.message = Some(halt.message().to_owned());
            // What a failed test leaves shows why it failed.
            if opened.head.kind != Kind::Test || *halt == Halt::Cancelled {
                _ = action.clear();
            }
        }
        if let Err(Halt::Failed(_) | Halt::Surroundings(_)) = result {
            round.note_failure(opened.head.kind);
            hints = hints::for_failure(self);
        }
        if matches!(record.verdict, Verdict::Failed | Verdict::Flaky)
            && opened.head.kind == Kind::Test
            && self.executed
        {
            // It had passed with this key, if it was made to run again.
            round.store.forget(&record.key);
        }
        if record.log == LogPlace::Nowhere && !self.log.is_empty() && self.save_log(record).is_ok()
        {
            record.log = LogPlace::Checkout;
        }
        let (verdict, duration, message) =
            (record.verdict, record.duration, record.message.as_deref());
        (round.sink)(&Event::Finished {
            action: action.name(opened),
            verdict,
            duration,
            log: &self.log,
            message,
            hints: &hints,
        });
    }

    fn save_log(&self, record: &Record) -> io::Result<()> {
        let path = log_path(&record.key);
        path.parent().map(fs::create_dir_all).transpose()?;
        self.log.write_to(&mut File::create(path)?)
    }
}
