//! `graph internal worker`: carrying out an order on a server's worker.

use super::Workers;
use super::protocol::{ORDER, Order, OrderedAction, Ran, Report, contents_folder};
use crate::Cancel;
use crate::tracing::can_trace;
use graph_action::{ActionError, ErrorContext, Input};
use graph_cache::store::{Blob, Content, Entry, LogWriter, copy_file};
use graph_cache::{Digest, Digests, Hashed, Root, decode, encode};
use graph_exec::{
    Access, Executor, Host, Job, Listener, Machine, Toolchain, Tracing, Worker, outputs,
};
use graph_plan::layout::{STATE, ancestors};
use graph_process::JobSlots;
use graph_remote::{Sha, seal};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;

/// Prints a [`Report`]. Only what the server may remember ends with 0.
pub fn worker_main() -> ExitCode {
    let report =
        obey().unwrap_or_else(|error| Report::Unfit(format!("failed ({})", error.message())));
    let passed = matches!(&report, Report::Tools(_))
        || matches!(&report, Report::Ran(ran) if ran.failure.is_none());
    let mut stdout = io::stdout();
    match stdout
        .write_all(&seal(encode(&report)))
        .and_then(|()| stdout.flush())
    {
        Ok(()) if passed => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

fn obey() -> Result<Report, ActionError> {
    let root = Root::open(Path::new(".")).cannot("find the current folder")?;
    let order: Order = decode(&fs::read(root.join("..").join(ORDER)).cannot("read its order")?);
    let outputs = graph_plan::real_outputs(&root);
    let tools = order
        .tools
        .iter()
        .map(|it| graph_tools::find(&it.name, root.path(), &outputs, &it.variables));
    let tools = tools.collect::<Result<Vec<_>, _>>().cannot("find a tool")?;
    let files = tools
        .iter()
        .flat_map(|it| &it.files)
        .map(|it| Hashed::read(it).ok().map(|it| it.digest));
    let packages = order
        .system_name
        .is_none()
        .then(|| graph_tools::installed_packages(Path::new("/")).digest);
    let digest = Digest::of_value(&(Vec::from_iter(files), packages, std::env::consts::ARCH));
    let Some(work) = order.work else {
        return Ok(Report::Tools(Workers {
            digest,
            pool: Digest::default(),
            is_confined: graph_process::landlock_is_enforced(),
        }));
    };
    if digest != work.tools {
        let why =
            "has other tools than the one that was asked first: choose one kind with `platform`";
        return Ok(Report::Unfit(why.to_owned()));
    }
    let host = Host::new(
        root.clone(),
        crate::checkout::location(&root),
        Digests::default(),
        order.system_name.is_some(),
    );
    let scripts = Vec::from_iter(work.scripts.iter().map(String::as_str));
    let toolchain = Toolchain::new(&host.location, &tools, &scripts, work.variables.clone());
    fs::create_dir_all(root.join(contents_folder()))
        .and_then(|()| toolchain.install())
        .and_then(|()| set_modes(&root, &work))
        .cannot("prepare its folders")?;
    run(&host, &toolchain, &work).map(|ran| Report::Ran(ran.into()))
}

/// The protocol says only whether a file is a program, and nothing of a folder's mode.
fn set_modes(root: &Root, work: &OrderedAction) -> io::Result<()> {
    let (spare, inputs) = (root.join(STATE).join("input"), work.spec.inputs.iter());
    let mut folders = BTreeSet::from([""]);
    for input in inputs.filter(|it| it.placed_from.is_none()) {
        folders.extend(ancestors(&input.path));
        folders.extend(matches!(input.content, Content::Folder { .. }).then_some(&*input.path));
        if let Content::File { mode, .. } = input.content
            && mode != Content::usual_mode(mode)
        {
            // It may be a hard link into the server's store.
            let path = root.join(&input.path);
            copy_file(&path, &spare, mode)?;
            fs::rename(&spare, path)?;
        }
    }
    let usual = || Permissions::from_mode(Content::EXECUTABLE);
    (folders.into_iter()).try_for_each(|it| fs::set_permissions(root.join(it), usual()))
}

struct Logger<'r>(&'r Root, Mutex<LogWriter>);

impl Listener for Logger<'_> {
    fn started(&self) {
        *self.1.lock() = LogWriter::new(self.0.join(STATE));
    }

    fn printed(&self, bytes: &[u8]) {
        self.1.lock().push(bytes);
    }

    fn is_unchanged(&self, _: &Input) -> bool {
        true
    }
}

fn run(host: &Host, toolchain: &Toolchain, work: &OrderedAction) -> Result<Ran, ActionError> {
    let machine = Machine::new(
        host,
        JobSlots::new(None).cannot("set up the job slots")?,
        None,
        false,
    );
    let (logger, is_traced) = (Logger(&host.root, Mutex::default()), can_trace()?);
    let job = Job {
        spec: &work.spec,
        toolchain,
        secrets: &[],
        is_private: false,
        is_cacheable: true,
        keeps_tests: false,
        tracing: if is_traced {
            Tracing::IfPossible
        } else {
            Tracing::Off
        },
        calls: None,
        board: None,
        cancel: &Cancel::new(),
        listener: &logger,
    };
    let mut result = machine.execute(&mut Worker::default(), &job);
    if !is_traced || !graph_process::landlock_is_enforced() || result.used.uncacheable.is_some() {
        result.used.own.push(Access::Workers);
    }
    let mut entry = Entry::new(
        Digest::default(),
        Vec::new(),
        result.duration.unwrap_or_default(),
    );
    if result.outcome.is_ok() || work.keeps_outputs_of_failure {
        let spec = &work.spec;
        match outputs::capture(graph_exec::HostView {
            host,
            toolchain,
            spec,
        }) {
            Ok((captured, embedded_bases)) => {
                entry.outputs = captured.outputs;
                // The caller's folders have other paths.
                (result.used.own).extend(embedded_bases.first().map(|_| Access::Workers));
            }
            Err(error) => result.outcome = result.outcome.and(Err(error)),
        }
    }
    let failure = match result.outcome {
        Ok(()) => None,
        Err(ActionError::Failed(message)) => Some(message),
        Err(error) => return Err(error),
    };
    hand_over(
        &host.root,
        &mut entry,
        &work.spec.outputs.folder,
        &logger.1.lock(),
    )
    .cannot("hand the outputs over")?;
    Ok(Ran {
        failure,
        entry,
        used: result.used,
        toolchain: toolchain.portable_digest(host),
    })
}

/// Moves the files and the log to where the server takes them from, and notes its names for them.
fn hand_over(root: &Root, entry: &mut Entry, out: &str, log: &LogWriter) -> io::Result<()> {
    let place = |blob: Blob| root.join(contents_folder()).join(blob.digest.to_string());
    for (path, blob) in entry.files() {
        let path = root.join(out).join(path);
        fs::hard_link(&path, place(blob)).or_else(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => Ok(()),
            _ => fs::copy(&path, place(blob)).map(drop),
        })?;
    }
    if !log.is_empty() {
        let path = root.join(STATE).join("log");
        log.write_to(&mut File::create(&path)?)?;
        let Hashed { digest, size, .. } = Hashed::read(&path)?;
        fs::rename(path, place(*entry.log.insert(Blob { digest, size })))?;
    }
    let name = |blob: Blob| Ok((blob.digest, Sha::of_reader(File::open(place(blob))?)?.hash));
    entry.remote = entry.blobs().map(name).collect::<io::Result<_>>()?;
    Ok(())
}
