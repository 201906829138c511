//! The time from taking boards to freeing them.

use super::backstop;
use super::hook::Call;
use super::lasting::{self, Attachment};
use super::protocol::{Process, Request};
use crate::locks::folder::Locked;
use crate::locks::lender::{HELD, Lenders};
use crate::locks::seat::{Seat, resource_of};
use crate::{LockFolder, Record, Verdict, now};
use graph_kdl::resources::Resource;
use graph_process::{Cancel, Command, Exit, Limits, Sandbox, Scratch, Slot, Sweeper};
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::time::Instant;

/// A board whose `reset` fails this many times in a row is set aside.
const RESET_ATTEMPTS: usize = 3;

/// What a guardian has from start to end.
pub(super) struct Post<'a> {
    pub request: &'a Request,
    pub folder: &'a LockFolder,
    pub lenders: &'a Lenders,
    pub scratch: &'a Scratch,
    pub cancel: &'a Cancel,
    /// The process group of `graph`, which has the terminal.
    pub group: i32,
    /// Stay open until the boards are free, whatever happens to the guardian.
    pub kept_open: Vec<BorrowedFd<'a>>,
    pub own_args: Vec<OsString>,
    pub warn: &'a dyn Fn(String),
}

/// Seats that are taken, and the notes that say so.
pub(super) struct Seated {
    seats: Vec<Seat>,
    notes: Vec<Locked>,
    /// Of holders that crashed on these seats.
    abandoned: Vec<String>,
}

/// Boards that are held.
pub(super) struct Lease<'a> {
    post: &'a Post<'a>,
    // The sweeper shares the locks, so it goes first.
    sweeper: Sweeper,
    seated: Seated,
    slot: Slot,
    began: Instant,
}

impl Post<'_> {
    pub(super) fn move_in(&self, seats: Vec<Seat>) -> io::Result<Seated> {
        let names = || seats.iter().map(|seat| &seat.name);
        let abandoned = names().filter_map(|seat| self.folder.abandoned_trail(seat));
        let notes = names().map(|seat| self.folder.move_in(seat, &self.request.asker));
        Ok(Seated {
            abandoned: abandoned.collect(),
            notes: notes.collect::<io::Result<_>>()?,
            seats,
        })
    }
}

impl Seated {
    fn names(&self) -> Vec<&str> {
        self.seats.iter().map(|seat| seat.name.as_str()).collect()
    }
}

impl<'a> Lease<'a> {
    pub(super) fn begin(post: &'a Post, seated: Seated) -> io::Result<Self> {
        seated
            .abandoned
            .iter()
            .for_each(|it| Sweeper::sweep_trail(it));
        let locks = seated.seats.iter().flat_map(|seat| &seat.locks);
        let locks = locks.chain(&seated.notes).map(|locked| locked.0.as_fd());
        let kept: Vec<_> = locks.chain(post.kept_open.iter().copied()).collect();
        let command =
            backstop::command(&post.own_args, post.request, &seated.names(), post.scratch)?;
        Ok(Self {
            post,
            sweeper: Sweeper::start_holding(command, post.scratch, &kept)?,
            slot: Slot::new(post.scratch)?,
            seated,
            began: Instant::now(),
        })
    }

    /// One for each need.
    pub(super) fn boards(&self) -> Vec<&'a Resource> {
        let names = self.seated.seats.iter().map(|it| resource_of(&it.name));
        let lab = &self.post.request.lab;
        names.filter_map(|name| lab.resource(name)).collect()
    }

    pub(super) fn temp_dir(&self) -> &Path {
        self.slot.temp_dir()
    }

    /// Fails with the first board that is not ready. One that keeps failing is set aside.
    pub(super) fn reset(&self) -> Result<(), &'a Resource> {
        let mut failed = Vec::new();
        while let Err((board, problem)) = self.reset_each() {
            if self.post.cancel.is_cancelled() {
                return Err(board);
            }
            failed.push(board);
            if failed.iter().filter(|it| **it == board).count() == RESET_ATTEMPTS {
                let name = &board.name;
                self.record(name, |record| record.set_aside(now()));
                (self.post.warn)(format!(
                    "{name} is set aside after {RESET_ATTEMPTS} tries: its `reset` {problem}"
                ));
                return Err(board);
            }
            self.sweeper.kill_other_descendants();
        }
        Ok(())
    }

    fn reset_each(&self) -> Result<(), (&'a Resource, String)> {
        let Post { request, .. } = self.post;
        for resource in self.boards().into_iter().filter(|_| !request.as_is) {
            if let Some(hook) = &resource.reset {
                let (board, root) = (&resource.name, &request.root);
                Call { hook, board, root }
                    .reset(self.post.scratch, &self.sweeper, self.post.cancel)
                    .map_err(|problem| (resource, problem))?;
            }
        }
        Ok(())
    }

    pub(super) fn run(&mut self, process: Process, log: &mut dyn FnMut(&[u8])) -> io::Result<Exit> {
        let Post { request, .. } = self.post;
        let limits = Limits {
            deadline: process.timeout.map(|timeout| Instant::now() + timeout),
            cancel: self.post.cancel,
            jobs: None,
        };
        let seats = self.seated.names().into_iter();
        let mut env = process.env;
        env.retain(|(name, _)| name != HELD);
        env.push((
            HELD.into(),
            self.post.lenders.lend(seats, &Sweeper::trail()),
        ));
        let named = |path: &Path, file: io::Result<File>| {
            file.map_err(|error| io::Error::other(format!("{}: {error}", path.display())))
        };
        let command = Command {
            program: process.program,
            args: process.args,
            env,
            cwd: process.cwd,
            stdin: (process.stdin.map(|it| named(&it, File::open(&it)))).transpose()?,
            stdout: (process.stdout.map(|it| named(&it, File::create(&it)))).transpose()?,
        };
        if request.on_terminal {
            let terminal = Attachment::Terminal(self.post.group);
            return lasting::run(command, terminal, &self.sweeper, limits);
        }
        let confinement = process.confined.map(|mut confined| {
            let paths = self.boards().into_iter().flat_map(|board| &board.paths);
            for path in paths.map(|path| request.root.join(path)) {
                match path.is_dir() || path.is_file() {
                    true => confined.access.write.push(path),
                    false => confined.access.devices.push(path),
                }
            }
            let sandbox = Sandbox::new(&request.root)?;
            sandbox.confine(&sandbox.programs(&confined.programs)?, &confined.access)
        });
        (self.slot).run(&command, confinement.transpose()?.as_ref(), limits, log)
    }

    /// Ends every process, runs `release`, records the use if there was one, and frees the boards.
    pub(super) fn end(mut self, verdict: Option<Verdict>) {
        let Post { request, warn, .. } = self.post;
        self.sweeper.kill_other_descendants();
        let seconds = self.began.elapsed().as_secs_f64();
        let seats = self.seated.names();
        for problem in backstop::release(request, &seats, &mut self.slot) {
            warn(problem);
        }
        for seat in seats {
            if let Some(verdict) = verdict {
                self.record(resource_of(seat), |it| it.add_run(verdict, seconds, now()));
            }
            self.post.folder.move_out(seat);
        }
    }

    fn record(&self, name: &str, change: impl FnOnce(&mut Record)) {
        if let Err(error) = self.post.folder.update(name, change) {
            (self.post.warn)(format!("the history of {name} was not updated: {error}"));
        }
    }
}
