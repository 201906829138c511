//! Gives a program the library of [`graph_preload`], and reads what that logs.
//!
//! glibc's loader asks for a list of libraries to preload, and is led to a list of the tracer's. So
//! no variable changes, and the program's children inherit nothing.

use crate::{Decision, Observer, Operation, PathRequest};
use graph_preload::{AccessLog, LIBRARY, LOG_PATH, PathQuestion};
use memmap2::{MmapOptions, MmapRaw};
use std::cell::{Cell, OnceCell};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const SYSTEM_LIST: &str = "/etc/ld.so.preload";

pub(super) struct Preload {
    list: PathBuf,
    library: PathBuf,
    log: PathBuf,
    /// Made when it is first needed. `None` where nothing can be preloaded.
    mapped: OnceCell<Option<MmapRaw>>,
    /// The log is set up for the present command.
    is_in_use: Cell<bool>,
}

impl Preload {
    pub(super) fn new(folder: &Path) -> Self {
        Self {
            list: folder.join("list"),
            library: folder.join("library.so"),
            log: folder.join("log"),
            mapped: OnceCell::new(),
            is_in_use: Cell::new(false),
        }
    }

    pub(super) fn begin_command(&self) {
        self.is_in_use.set(false);
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.is_in_use.get()
    }

    fn make_files(&self) -> io::Result<MmapRaw> {
        let name = self.library.as_os_str().as_bytes();
        // The list has no way to quote these.
        if fs::exists(SYSTEM_LIST)? || name.iter().any(|it| b" \t\n:#$".contains(it)) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        fs::write(&self.list, name)?;
        fs::write(&self.library, LIBRARY)?;
        // SAFETY: nothing reads the mapping. It fails where the loader's would, as under `noexec`.
        unsafe { MmapOptions::new().map_exec(&File::open(&self.library)?) }?;
        // Not a hole, which a full disk would fail to fill.
        fs::write(&self.log, vec![0; size_of::<AccessLog>()])?;
        MmapRaw::map_raw(&File::options().read(true).write(true).open(&self.log)?)
    }

    fn mapped(&self) -> Option<&AccessLog> {
        let mapped = self.mapped.get_or_init(|| self.make_files().ok());
        // SAFETY: it is as long as a log, which is all atomics that take any bytes.
        (mapped.as_ref()).map(|it| unsafe { &*it.as_ptr().cast::<AccessLog>() })
    }

    /// The observer's verdict, except for the library's own files.
    pub(super) fn judge<O: Observer>(
        &self,
        observer: &mut O,
        context: &mut O::Context,
        request: &PathRequest<'_>,
    ) -> Decision {
        let path = request.path.as_os_str();
        if self.is_in_use.get() && path == self.library.as_os_str() {
            return Decision::Allow;
        } else if self.is_in_use.get() && path.as_bytes() == LOG_PATH.to_bytes() {
            return Decision::Redirect(self.log.clone());
        }
        let verdict = observer.access(context, request);
        if path == SYSTEM_LIST
            && observer.preloads(context)
            && let Some(log) = self.mapped()
        {
            if !self.is_in_use.replace(true) {
                log.reset(observer.freedoms().iter().map(|it| (&*it.0, it.1)));
                let (folder, files) = observer.given_files();
                log.files.reset(folder, &files);
            }
            return Decision::Redirect(self.list.clone());
        }
        verdict
    }

    /// Hands over what has been logged since the last stop.
    pub(super) fn take(&self, mut visit: impl FnMut(&PathRequest<'_>)) {
        let Some(log) = self.is_in_use.get().then(|| self.mapped()).flatten() else {
            return;
        };
        log.take(|used| {
            visit(&PathRequest {
                thread: used.thread,
                operation: match used.question {
                    PathQuestion::Look => Operation::Look,
                    PathQuestion::Stat => Operation::Stat,
                    PathQuestion::Read => Operation::Read,
                },
                path: OsStr::from_bytes(used.path).as_ref(),
                was_relative: used.was_relative,
                follows: true,
                by_loader: false,
                is_late: true,
                found_nothing: used.is_miss,
            });
        });
    }
}
