//! What is kept of an action that has run.

use super::execute::{Run, is_unchanged};
use super::hints;
use super::spills::found_in;
use super::tie::tied;
use crate::checkout::log_path;
use crate::error::{Context, Halt};
use crate::receipt::{LogPlace, Record};
use crate::{Event, Verdict};
use graph_cache::store::Captured;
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
        let captured = action.capture(&action.ties(&round.address, opened))?;
        record.outputs = action.made(&captured);
        record.reads = self.listed_reads()?;
        record.key = action.key(round, opened, record.reads.as_ref());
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
        let why_not = match (self.edited_file(record, began), spilled) {
            (Some(path), _) => format!("`{path}` changed while it ran"),
            (None, Some((name, path))) => format!("its output `{path}` holds the secret {name}"),
            (None, None) => return self.store(record, &captured),
        };
        let name = action.name(opened);
        (round.sink)(&Event::Warning(&format!("{name} is not cached: {why_not}")));
        Ok(())
    }

    fn store(&self, record: &mut Record, captured: &Captured) -> Result<(), Halt> {
        let (round, store, action) = (self.round, self.round.store, self.action);
        record.reusable = true;
        if captured.has_match {
            record.key = tied(record.key, &round.address);
        }
        let write = || {
            store.put(
                &record.key,
                captured,
                Path::new(&action.out),
                &self.log,
                self.duration,
            )?;
            record
                .reads
                .iter()
                .try_for_each(|reads| reads.store(store, &action.base))
        };
        write().cannot(format_args!(
            "write to the cache `{}`",
            store.dir().display()
        ))?;
        action.share(round, self.opened, record, true);
        if !self.log.is_empty() && !store.read_only() {
            record.log = LogPlace::Store;
        }
        Ok(())
    }

    /// A file that it could read, and that is no longer what entered its key.
    fn edited_file(&self, record: &Record, began: SystemTime) -> Option<String> {
        let listed = record
            .reads
            .as_ref()
            .and_then(|reads| reads.edited_since(self.round, self.opened, self.action, began));
        let edited = listed.or_else(|| self.edited_input()).map(str::to_owned);
        edited.or_else(|| Some(self.edited_besides_inputs()?.to_string_lossy().into_owned()))
    }

    fn edited_input(&self) -> Option<&str> {
        let (opened, produced) = (self.opened, &self.produced);
        let inputs: Vec<_> = self.inputs().collect();
        let edited = parallel::map(&inputs, 2048, |input| {
            (!is_unchanged(opened, produced, input)).then_some(&*input.path)
        });
        edited.into_iter().flatten().next()
    }

    /// Among its tools, the folders that it was granted whole, and the files that are keyed by
    /// their meaning.
    fn edited_besides_inputs(&self) -> Option<&CStr> {
        let (kit, readable) = (&self.opened.kit, &self.opened.sources.readable);
        let readable: FxHashSet<&[u8]> = readable.iter().map(String::as_bytes).collect();
        let is_keyed_by_meaning = |(path, stamp): &(&CStr, Stamp)| {
            stamp.kind() != FileKind::Folder && readable.contains(path.to_bytes())
        };
        let tools = kit.tools.iter().chain(&kit.system);
        let mut stamps = tools
            .flat_map(|tool| tool.keyed)
            .chain(self.shared_grants().folders.list())
            .chain(self.opened.seen.list().filter(is_keyed_by_meaning));
        let edited = stamps.find(|(path, stamp)| !stamp.agrees(Stamp::of(*path)));
        edited.map(|(path, _)| path)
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
            action.forget(round, opened);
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
