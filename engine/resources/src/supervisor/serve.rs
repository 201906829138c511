//! A supervisor for a client on another machine, which talks to it through ssh.

use super::context::SupervisorContext;
use super::lease::Lease;
use super::wait::LocalWait;
use crate::error::BoardError;
use crate::frames::receive;
use crate::history::UseOutcome;
use crate::lab_file::read_lab;
use crate::locks::folder::LockFolder;
use crate::locks::inherited::InheritedLocks;
use crate::remote::client_link::{ClientLink, Instruction};
use crate::remote::relay::far::{HostDevices, endpoints};
use crate::remote::wire::{
    Ask, AskReply, BoardsReady, FromHost, GREETING, Hello, LocalPaths, ToHost,
};
use crate::request::BoardRequest;
use crate::status::BoardStatus;
use crate::user::User;
use graph_kdl::resources::{Lab, Need};
use graph_process::{Cancel, Scratch};
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::process::ExitCode;
use std::sync::Arc;
use std::{env, fs};

/// The boards that one client may ask for.
struct BoardServer {
    /// Has no needs. Each [`Ask`] fills them in.
    request: BoardRequest,
    folder: Arc<LockFolder>,
    inherited: InheritedLocks,
    /// The client is on this machine, and opens the devices itself.
    is_local: bool,
}

pub(super) fn main(own_args: &[OsString]) -> ExitCode {
    serve(own_args).map_or_else(
        |error| {
            // The client shows this as the cause.
            let _ = writeln!(io::stderr(), "{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn serve(own_args: &[OsString]) -> Result<(), BoardError> {
    writeln!(io::stdout(), "\n{GREETING}")?;
    let hello: Hello = receive(io::stdin()).ok_or(BoardError::Cancelled)?;
    let timeout = hello.local.is_none().then_some(hello.timeout);
    let server = Arc::new(BoardServer::new(hello)?);
    let for_queries = server.clone();
    let client = ClientLink::start(timeout, move |query| for_queries.answer(query))?;
    let scratch = Scratch::new()?;
    let mut next = client.next();
    let outcome = loop {
        next = match next {
            Instruction::Ask(ask, cancel) => {
                let number = ask.number;
                match server.hold(&client, ask, &cancel, &scratch, own_args) {
                    Ok(next) => next,
                    Err(BoardError::Cancelled) => client.next(),
                    Err(error) => {
                        server.status().into_iter().for_each(|it| client.send(it));
                        client.send(FromHost::Answer(
                            number,
                            AskReply::Refused(error.to_string()),
                        ));
                        client.next()
                    }
                }
            }
            Instruction::Message(ToHost::Finish(_)) => break Ok(()),
            Instruction::Failed(error) => break Err(error.into()),
            Instruction::Message(_) => client.next(),
        }
    };
    drop(scratch);
    client.close();
    outcome
}

impl BoardServer {
    fn new(hello: Hello) -> Result<Self, BoardError> {
        let is_local = hello.local.is_some();
        let own = match is_local {
            true => Lab::default(),
            false => read_lab(&Lab::default()).map_err(|mistakes| {
                BoardError::Request(format!("its lab file is wrong: {}", mistakes[0]))
            })?,
        };
        let LocalPaths { lock_folder, root } = match hello.local {
            Some(paths) => paths,
            None => LocalPaths {
                lock_folder: LockFolder::default_path(),
                root: env::current_dir()?,
            },
        };
        let boards = hello.boards.into_iter();
        let resources = boards.map(|board| board.resource(|name| own.resource(name).cloned()));
        let mut asker = hello.asker;
        // sshd sets it to the client's address and port, and its own.
        if let Some(from) = env::var("SSH_CONNECTION").ok().filter(|_| !is_local) {
            asker.user += &format!("@{}", from.split(' ').next().unwrap_or_default());
        }
        Ok(Self {
            folder: Arc::new(LockFolder::open(&lock_folder)?),
            request: BoardRequest {
                lock_folder,
                root,
                lab: Lab {
                    resources: resources.collect(),
                    pools: Vec::new(),
                },
                asker,
                user: User::current(),
                needs: Vec::new(),
                boards: Vec::new(),
                reserved: Vec::new(),
                on_terminal: false,
                as_is: hello.as_is,
            },
            inherited: hello.inherited,
            is_local,
        })
    }

    /// Deals with what needs no hold. It is called on another thread, also during a wait.
    fn answer(&self, query: ToHost) -> io::Result<Option<FromHost>> {
        let ToHost::SetDisabled(note) = query else {
            return self.status().map(Some);
        };
        let BoardRequest { lab, user, .. } = &self.request;
        for board in &lab.resources {
            if !user.is_allowed(board) {
                let message = format!("{} is not open to {} there", board.name, user.name);
                return Err(io::Error::other(message));
            }
            self.folder.set_disabled(&board.name, note.clone())?;
        }
        Ok(None)
    }

    fn status(&self) -> io::Result<FromHost> {
        let BoardRequest { lab, user, .. } = &self.request;
        let (inherited, as_is) = (&self.inherited, self.request.as_is);
        let mut boards = BoardStatus::of_all(&self.folder, lab, user, inherited, as_is)?;
        // The client looks for boards that nobody else waits for.
        (boards.iter_mut()).for_each(|it| it.queue.retain(|it| it.asker != self.request.asker));
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
        let inode = self.folder.shared.handle().metadata()?.ino();
        let identity = format!("{} {inode}", boot.trim());
        Ok(FromHost::Status { identity, boards })
    }

    /// Serves one request, and returns the instruction that ended it.
    fn hold(
        &self,
        client: &ClientLink,
        ask: Ask,
        cancel: &Cancel,
        scratch: &Scratch,
        own_args: &[OsString],
    ) -> Result<Instruction, BoardError> {
        let mut request = self.request.clone();
        for want in ask.wants {
            let mut need = Need::new(want.name);
            need.weights = want.weights;
            request.needs.push(need);
            request.boards.push(want.boards);
        }
        request.reserved = ask.reserved;
        let answer = |answer| client.send(FromHost::Answer(ask.number, answer));
        let context = SupervisorContext {
            request: &request,
            folder: &self.folder,
            inherited: &self.inherited,
            scratch,
            cancel,
            on_loss: client.on_loss(),

            kept_open: Vec::new(),
            own_args,
            notify: &|notice| answer(AskReply::Notice(notice)),
        };
        let mut wait = LocalWait::new(&context)?;
        wait.goes_first = ask.goes_first;
        let lease = Lease::local(&context, wait.until_held()?)?;
        let boards = lease.boards();
        answer(AskReply::Locked(
            boards.iter().map(|it| it.name.clone()).collect(),
        ));
        match client.next() {
            Instruction::Message(ToHost::Reset) => {}
            other => {
                lease.give_back();
                return Ok(other);
            }
        }
        if let Err(broken) = lease.reset() {
            lease.end(None);
            return Err(BoardError::Infrastructure(format!(
                "the `reset` of {} failed",
                broken.name
            )));
        }
        let endpoints = endpoints(if self.is_local { &[] } else { &boards });
        client.begin_use(HostDevices::new(endpoints.clone(), client.on_loss()));
        answer(AskReply::Ready(BoardsReady {
            endpoints,
            held_entries: lease.held_entries(),
        }));
        let next = loop {
            match client.next() {
                Instruction::Message(ToHost::Confirm(sent)) => {
                    lease.confirm();
                    client.send(FromHost::Confirmed(sent));
                }
                other => break other,
            }
        };
        client.end_use();
        lease.end(match next {
            Instruction::Message(ToHost::Finish(verdict)) => Some(verdict),
            Instruction::Failed(_) => Some(UseOutcome::Unknown),
            _ => None,
        });
        Ok(next)
    }
}
