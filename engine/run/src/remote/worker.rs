//! `graph internal worker`: carrying out an [`Order`] on a server's worker.

use super::order::{ORDER, contents_folder};
use super::{Order, Report, Work, Workforce};
use crate::Cancel;
use crate::action::{capture_failure, copy_input};
use crate::error::{Context, Halt};
use crate::machine::{Bench, Machine, OWN_PROGRAM};
use crate::toolbox::{Kit, Toolbox};
use crate::wants::Wants;
use graph_cache::store::{Blob, Entry, Log, capture};
use graph_cache::{Digest, Ledger, Packed, decode, encode, hash_file};
use graph_plan::layout::STATE;
use graph_process::Access;
use graph_remote::{Sha, seal};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// Prints a [`Report`]. Only what the server may remember ends with 0.
pub fn worker_main() -> ExitCode {
    let report =
        obey().unwrap_or_else(|halt| Report::Unfit(format!("failed ({})", halt.message())));
    let passed = matches!(report, Report::Tools(_) | Report::Ran { failure: None, .. });
    let mut stdout = io::stdout();
    match stdout
        .write_all(&seal(encode(&report)))
        .and_then(|()| stdout.flush())
    {
        Ok(()) if passed => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

fn obey() -> Result<Report, Halt> {
    let root = std::env::current_dir().cannot("find the current folder")?;
    let order: Order = decode(&fs::read(Path::new("..").join(ORDER)).cannot("read its order")?);
    let ledger = Ledger::open(Path::new(""));
    let toolbox = Toolbox::new(&root, &ledger, order.system_name.as_deref());
    let digest = toolbox.kit(Packed(&order.wants))?.digest;
    let Some(work) = order.work else {
        let confined = graph_process::landlock_is_enforced();
        return Ok(Report::Tools(Workforce { digest, confined }));
    };
    if digest != work.tools {
        let why =
            "has other tools than the one that was asked first: choose one kind with `platform`";
        return Ok(Report::Unfit(why.to_owned()));
    }
    let mut wants: Wants = decode(&order.wants);
    wants.scripts.clone_from(&work.scripts);
    let kit = toolbox.kit(Packed(&encode(&wants)))?;
    prepare(&work).cannot("prepare its folders")?;

    let mut log = Log::new(STATE);
    let (mut verdict, duration) = run(&root, &kit, &work, &mut log)?;
    let mut entry = Entry::new(Digest::default(), Vec::new(), duration);
    // What a failed test leaves shows why it failed.
    if verdict.is_ok() || work.is_test {
        match capture(Path::new(&work.out), work.only.as_deref()) {
            Ok(captured) => entry.outputs = captured.outputs,
            Err(error) => verdict = verdict.and(Err(capture_failure(&work.out, error))),
        }
    }
    let failure = match verdict {
        Ok(()) => None,
        Err(Halt::Failed(message)) => Some(message),
        Err(halt) => return Err(halt),
    };
    hand_over(&mut entry, &work.out, &log).cannot("hand the outputs over")?;
    let root = root.to_string_lossy().into_owned();
    Ok(Report::Ran {
        failure,
        entry,
        root,
    })
}

fn prepare(work: &Work) -> io::Result<()> {
    let folders = work.folders.iter().cloned().chain([contents_folder()]);
    folders.into_iter().try_for_each(fs::create_dir_all)?;
    // The worker may have linked them from its cache.
    let copy = Path::new(STATE).join("copy");
    for input in work.writable.iter().flatten() {
        copy_input(input, &copy)?;
        fs::rename(&copy, input)?;
    }
    Ok(())
}

fn run(
    root: &Path,
    kit: &Kit<'_>,
    work: &Work,
    log: &mut Log,
) -> Result<(Result<(), Halt>, Duration), Halt> {
    let machine = Machine::new(root, None, None).cannot("set up the job slots")?;
    let started = machine.started(|_| {})?;
    let fitting = machine.fit(kit, started)?;
    let mut bench = Bench::default();
    let slot = bench.slot(started)?;
    let mut launch = work.launch.clone();
    launch.start_helpers_with(&OWN_PROGRAM);
    launch.complete(
        &fitting,
        slot.temp_dir(),
        machine.slots.env().into_iter().collect(),
        None,
    )?;
    let writable = work.writable.as_ref().map_or(&*work.out, |_| ".");
    let access = Access {
        read: vec![root.to_owned(), OWN_PROGRAM.clone()],
        write: vec![PathBuf::from(writable), slot.temp_dir().to_owned()],
        devices: Vec::new(),
        network: work.is_test,
    };
    let confinement = started.sandbox.confine(fitting.programs(started)?, &access);
    let confinement = confinement.cannot("set up the sandbox")?;
    let (start, cancel) = (Instant::now(), Cancel::new());
    let verdict = launch.run(
        slot,
        Some(&confinement),
        &cancel,
        &machine.slots,
        &mut |bytes| log.push(bytes),
    );
    Ok((verdict, start.elapsed()))
}

/// Moves the files and the log to where the server takes them from, and notes its names for them.
fn hand_over(entry: &mut Entry, out: &str, log: &Log) -> io::Result<()> {
    let place = |blob: Blob| Path::new(&contents_folder()).join(blob.digest.to_string());
    for (path, blob) in entry.files() {
        let path = Path::new(out).join(path);
        fs::hard_link(&path, place(blob)).or_else(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => Ok(()),
            _ => fs::copy(&path, place(blob)).map(drop),
        })?;
    }
    if !log.is_empty() {
        let path = Path::new(STATE).join("log");
        log.write_to(&mut File::create(&path)?)?;
        let (digest, size) = (hash_file(&File::open(&path)?)?, path.metadata()?.len());
        fs::rename(path, place(*entry.log.insert(Blob { digest, size })))?;
    }
    let name = |blob: Blob| Ok((blob.digest, Sha::of_reader(File::open(place(blob))?)?.hash));
    entry.remote = entry.blobs().map(name).collect::<io::Result<_>>()?;
    Ok(())
}
