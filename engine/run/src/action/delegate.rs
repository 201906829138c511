//! Running an action on a server's worker. Whatever goes wrong on the way, it runs here instead.

use super::execute::Run;
use super::listed::LARGEST_DEPFILE;
use super::{Launch, Pending, Reads, output_names};
use crate::Verdict;
use crate::error::Halt;
use crate::receipt::{LogPlace, Record};
use crate::remote::RUNTIME;
use crate::remote::{Order, Report, Uplink, Work, Workforce};
use crate::removal::remove;
use crate::round::Shift;
use graph_cache::store::{Blob, Entry};
use graph_cache::{Stamp, encode};
use graph_kdl::Kind;
use graph_plan::layout::{ancestors, beneath, join};
use graph_remote::{Input as Shipped, Job};
use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::Path;

/// How one attempt ended.
struct Ran {
    entry: Entry,
    failure: Option<String>,
    root: String,
}

impl<'a> Pending<'a> {
    /// Settles the action if a worker runs it, and otherwise gives it back.
    pub(crate) fn delegate(self, shift: &Shift<'_, 'a>) -> Option<Self> {
        let (round, opened, action) = (shift.round, &self.tracker.opened, &self.action);
        let uplink = round
            .uplink
            .filter(|uplink| !round.is_stopped() && uplink.is_up());
        let Some((uplink, workforce)) = uplink.zip(opened.kit.workforce) else {
            return Some(self);
        };
        let (mut run, mut record) = (Run::new(shift, opened, action), action.blank_record(round));
        let result = match run.on_worker(uplink, workforce, &mut record) {
            Some(result) => result,
            None if round.cancel.is_cancelled() => Err(Halt::Cancelled),
            None => {
                run.withdraw();
                return Some(self);
            }
        };
        run.report(&mut record, &result);
        let halt = result.err();
        if self
            .tracker
            .add(action.position, record, run.executed, halt.as_ref())
        {
            self.tracker.finish(shift);
        }
        None
    }
}

impl Run<'_, '_> {
    fn on_worker(
        &mut self,
        uplink: &Uplink,
        workforce: Workforce,
        record: &mut Record,
    ) -> Option<Result<(), Halt>> {
        let (round, opened, action) = (self.round, self.opened, self.action);
        // An input may hold a secret.
        if !self.secrets.values().is_empty() {
            return None;
        }
        let inputs = self.parcels(uplink)?;
        let order = self.order(workforce, &inputs)?;
        let lines = order.work.as_ref()?.launch.lines();
        let mut retries = 0;
        let mut ran = loop {
            let job = Job {
                remember: retries == 0 && opened.is_cacheable() && workforce.confined,
                reuse: retries == 0 && opened.may_be_cached(round),
                ..Job::default()
            };
            let placed = self.timed(&|| lines.clone(), |_| {
                uplink.place(&order, inputs.clone(), job)
            });
            let (
                Report::Ran {
                    failure,
                    entry,
                    root,
                },
                reused,
            ) = placed.ok()?
            else {
                return None;
            };
            (self.executed, self.duration) = (!reused, entry.duration);
            let mut ran = Ran {
                entry,
                failure,
                root,
            };
            self.replay_log(uplink, &mut ran.entry)?;
            match &ran.failure {
                Some(message) if self.tries_again(message, &mut retries) => {}
                _ => break ran,
            }
        };
        let missing = action.declared.iter().find(|name| {
            let mut paths = ran.entry.outputs.iter().map(|output| &output.path);
            !paths.any(|path| path == *name || beneath(name, path).is_some())
        });
        let failure = ran.failure.take().map(Halt::Failed);
        if let Some(halt) = failure.or_else(|| Some(action.missing(missing?))) {
            _ = self.bring_home(uplink, &mut ran.entry);
            return Some(Err(halt));
        }
        self.keep_remote(uplink, ran, record, retries > 0).map(Ok)
    }

    fn order(&self, workforce: Workforce, inputs: &BTreeMap<String, Shipped>) -> Option<Order> {
        let (round, opened, action) = (self.round, self.opened, self.action);
        let mut launch = Launch::new(round, opened, action, &action.out, &|_, _| None).ok()?;
        launch.start_helpers_with(Path::new(""));
        launch.env.splice(..0, self.passed_variables());
        let nested = action
            .declared
            .iter()
            .flat_map(|name| ancestors(name))
            .chain([""]);
        let files = inputs
            .iter()
            .filter(|(_, input)| matches!(input, Shipped::File { .. }));
        let work = Work {
            tools: workforce.digest,
            launch,
            scripts: opened.kit.wants.scripts.clone(),
            out: action.out.clone(),
            folders: nested
                .map(|folder| join(&action.out, folder))
                .chain(opened.whole_folders.iter().map(|(_, it)| it.clone()))
                .collect(),
            only: action.shares_folder.then(|| action.declared.clone()),
            writable: opened
                .target
                .recipe
                .writable_inputs
                .then(|| files.map(|(path, _)| path.clone()).collect()),
            is_test: opened.head.kind == Kind::Test,
        };
        Some(Order {
            wants: encode(&opened.kit.wants.tools_alone()),
            system_name: round.workspace.settings.system.clone(),
            work: Some(work),
        })
    }

    /// One of a result's contents, downloaded.
    fn read(&self, uplink: &Uplink, entry: &mut Entry, blob: Blob) -> Option<impl Read + use<>> {
        RUNTIME
            .block_on(uplink.remote().download(entry, [blob].into()))
            .ok()?;
        self.round.store.contents(entry, blob).ok()
    }

    fn replay_log(&mut self, uplink: &Uplink, entry: &mut Entry) -> Option<()> {
        let Some(log) = entry.log else {
            return Some(());
        };
        let (mut log, mut piece) = (self.read(uplink, entry, log)?, vec![0; 64 << 10]);
        loop {
            match log.read(&mut piece).ok()? {
                0 => return Some(()),
                count => self.print(&piece[..count], true),
            }
        }
    }

    /// Downloads the outputs, and puts them on disk.
    fn bring_home(&self, uplink: &Uplink, entry: &mut Entry) -> Option<()> {
        RUNTIME.block_on(uplink.remote().download_all(entry)).ok()?;
        self.round
            .store
            .restore(entry, Path::new(&self.action.out))
            .ok()
    }

    /// As [`Run::keep`]. Outputs stay on the server unless they are wanted, or cannot be stored.
    fn keep_remote(
        &mut self,
        uplink: &Uplink,
        mut ran: Ran,
        record: &mut Record,
        flaky: bool,
    ) -> Option<()> {
        let (round, opened, action) = (self.round, self.opened, self.action);
        let reads = match opened.narrowing {
            Some(_) => Some(self.reads(uplink, &mut ran)?),
            None => None,
        };
        let mut entry = ran.entry;
        entry.key = action.key(round, opened, reads.as_ref());
        let reusable = !flaky && opened.is_cacheable();
        let mut stored = reusable && round.store.record(&entry).is_ok() && !round.store.read_only();
        let at_home = round.wanted[opened.node] || !stored;
        if at_home {
            self.bring_home(uplink, &mut entry)?;
            stored = stored && round.store.record(&entry).is_ok();
        }
        *record = Record {
            reusable,
            reasons: action.reasons.clone(),
            round: Some(round.began),
            verdict: if flaky {
                Verdict::Flaky
            } else {
                Verdict::Passed
            },
            ..action.record_of(entry, reads)
        };
        for made in record.outputs.iter_mut().filter(|_| at_home) {
            made.stamp = Stamp::of(&*made.path);
        }
        if !stored {
            record.log = LogPlace::Nowhere;
        } else if record
            .reads
            .as_ref()
            .is_none_or(|reads| reads.store(round.store, &action.base).is_ok())
        {
            action.share(round, opened, record, true);
        }
        Some(())
    }

    /// Reads the depfile as if the action had run here. That takes its inputs, but no other output.
    fn reads(&mut self, uplink: &Uplink, ran: &mut Ran) -> Option<Reads> {
        let (opened, action) = (self.opened, self.action);
        self.fetch_dependencies().ok()?;
        let name = opened.target.recipe.depfile.as_ref()?;
        let name = output_names(name, action.file.as_deref()).ok()?.concat();
        let (_, blob) = ran.entry.files().find(|(path, _)| *path == name)?;
        if blob.size > LARGEST_DEPFILE {
            return None;
        }
        let text = io::read_to_string(self.read(uplink, &mut ran.entry, blob)?).ok()?;
        let path = Path::new(&action.out).join(name);
        action.make_folders().ok()?;
        fs::write(&path, from_root(&text, &ran.root)).ok()?;
        let reads = self.listed_reads();
        remove(&path).ok()?;
        reads.ok()?
    }

    /// Leaves no trace of an attempt that came to nothing.
    fn withdraw(&self) {
        _ = self.action.clear();
    }
}

/// Makes a depfile's paths beneath `root` relative to it.
fn from_root(depfile: &str, root: &str) -> String {
    let root = root.replace(' ', "\\ ");
    [" ", "\t", "\n"]
        .iter()
        .fold(depfile.to_owned(), |text, space| {
            text.replace(&format!("{space}{root}/"), space)
        })
}
