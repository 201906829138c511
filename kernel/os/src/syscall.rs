//! The system calls that [`abi::Call`] describes.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Bound;

use abi::{
    Call, CpuField, Error, KILLED, MAX_TEXT, NameOf, Pid, ProcessField, SELF, State, Status,
};
use sched::{CpuSet, Nice, Params, PolicyKind, RunQueue, Slice, Task};

use crate::arch::{clock, harts};
use crate::console::CONSOLE;
use crate::machine::{Machine, Running};
use crate::process::{Event, FIRST_PID, Image, Life, PROGRAMS, Process, Processes};
use crate::sleepers::Sleepers;
use crate::{lock, stats};

/// `None` leaves the registers alone: a blocked process then repeats its call when it wakes.
type Reply = Result<Option<usize>, Error>;

const DONE: Reply = Ok(Some(0));

/// Serves the call that `running` has made. Time and yielding need no lock on the processes.
pub(crate) fn serve(machine: Machine, running: &mut Running, sleepers: &mut Sleepers) {
    let (task, image) = (&running.task, &mut running.context);
    let (number, arguments) = image.registers.call();
    let reply = match Call::from_number(number) {
        None => Err(Error::NoSuchCall),
        Some(Call::Now) => Ok(Some(clock::now() as usize)),
        Some(Call::SleepUntil) if clock::now() >= arguments[0] as u64 => DONE,
        Some(Call::SleepUntil) => {
            machine.scheduler.sleep(task);
            sleepers.add(task, arguments[0] as u64);
            Ok(None)
        }
        Some(Call::Yield) => {
            machine.scheduler.yield_now(harts::this_cpu());
            DONE
        }
        Some(call) => {
            let (pid, processes) = (task.id(), &mut *machine.processes.lock());
            // Another hart may have killed it.
            if processes.alive(pid).is_none() {
                return;
            }
            let mut caller = Caller {
                pid,
                image,
                processes,
            };
            caller.dispatch(call, arguments)
        }
    };
    match reply {
        Ok(None) => {}
        Ok(Some(value)) => image.registers.reply(value),
        Err(error) => image.registers.reply(error.number().wrapping_neg()),
    }
}

/// A live process that has made a system call.
struct Caller<'a> {
    pid: Pid,
    image: &'a mut Box<Image>,
    processes: &'a mut Processes,
}

impl Caller<'_> {
    fn dispatch(&mut self, call: Call, [a, b, c, d]: [usize; 4]) -> Reply {
        match call {
            Call::Exit => {
                self.processes.end(self.pid, a as Status);
                Ok(None)
            }
            Call::Write => self.write(a, b),
            Call::Read => match self.processes.input.pop_front() {
                Some(byte) => Ok(Some(byte.into())),
                None => self.block(Event::Input),
            },
            Call::Spawn => {
                let command = self.text(a, b)?;
                self.processes.spawn(self.pid, &command, c).map(Some)
            }
            Call::Exec => self.exec(a, b),
            Call::Wait => self.wait(a),
            Call::Kill => self.kill(a),
            Call::Now | Call::SleepUntil | Call::Yield => unreachable!("served without the lock"),
            Call::SetNice => {
                let nice = Nice::new(b as i64).ok_or(Error::BadNice)?;
                self.retune(a, |params| Params { nice, ..params })
            }
            Call::SetSlice => {
                let slice = Slice::from_nanos(b as u64).ok_or(Error::BadSlice)?;
                self.retune(a, |params| Params { slice, ..params })
            }
            Call::SetAffinity => {
                let (task, _) = self.task(a)?;
                let accepted = self
                    .processes
                    .scheduler
                    .set_affinity(task, CpuSet(b as u64));
                if accepted {
                    DONE
                } else {
                    Err(Error::NoSuchCpu)
                }
            }
            Call::SetPolicy => {
                self.with_queue(a, |_| ())?;
                let kind = PolicyKind::from_name(&self.text(b, c)?).ok_or(Error::NoSuchPolicy)?;
                self.processes.scheduler.set_policy(a, kind);
                DONE
            }
            Call::LogStats => {
                stats::set_logging(a != 0);
                DONE
            }
            Call::ProcessValue => self.process_value(a, b).map(Some),
            Call::CpuValue => self.cpu_value(a, b).map(Some),
            Call::NextPid => {
                let mut later =
                    (self.processes.table).range((Bound::Excluded(a), Bound::Unbounded));
                Ok(Some(*later.next().ok_or(Error::NoSuchProcess)?.0))
            }
            Call::Name => self.name(a, b, c, d),
        }
    }

    fn block(&mut self, event: Event) -> Reply {
        self.processes.block(self.pid, event);
        Ok(None)
    }

    fn write(&mut self, address: usize, length: usize) -> Reply {
        let bytes = self.bytes(address, length.min(MAX_TEXT))?;
        if !self.processes.table[&self.pid].muted {
            CONSOLE.lock().write(&bytes);
        }
        Ok(Some(bytes.len()))
    }

    fn exec(&mut self, address: usize, length: usize) -> Reply {
        let (name, image) = Image::load(&self.text(address, length)?)?;
        *self.image = image;
        self.processes.alive(self.pid).expect("the caller").name = name;
        Ok(None)
    }

    fn wait(&mut self, pid: Pid) -> Reply {
        let (pid, child) = self.process(pid)?;
        if child.parent != self.pid {
            return Err(Error::NotAChild);
        }
        let Life::Ended(status) = child.life else {
            return self.block(Event::End(pid));
        };
        self.processes.table.remove(&pid);
        Ok(Some(status as usize))
    }

    fn kill(&mut self, pid: Pid) -> Reply {
        let pid = self.task(pid)?.0.id();
        if pid == FIRST_PID {
            return Err(Error::Unkillable);
        }
        self.processes.end(pid, KILLED);
        DONE
    }

    fn retune(&mut self, pid: Pid, change: impl FnOnce(Params) -> Params) -> Reply {
        let (task, status) = self.task(pid)?;
        (self.processes.scheduler).set_params(task, change(status.params));
        DONE
    }

    fn process_value(&self, pid: Pid, field: usize) -> Result<usize, Error> {
        let (pid, process) = self.process(pid)?;
        let task = self.task(pid).map(|(_, status)| status);
        let state = match task {
            Ok(task) if task.running => State::Running,
            Ok(task) if task.asleep => State::Blocked,
            Ok(_) => State::Ready,
            Err(_) => State::Ended,
        };
        let field = ProcessField::from_number(field).ok_or(Error::NoSuchCall)?;
        Ok(match field {
            ProcessField::Pid => pid,
            ProcessField::Parent => process.parent,
            ProcessField::State => state.number(),
            ProcessField::Cpu => task?.cpu,
            ProcessField::Affinity => {
                let cpus = self.processes.scheduler.cpus();
                task?.affinity.below(cpus).map(|cpu| 1 << cpu).sum()
            }
            ProcessField::Priority => (task?.params.nice.get() + 20) as usize,
            ProcessField::Slice => task?.params.slice.nanos() as usize,
            ProcessField::Runtime => task?.runtime as usize,
            ProcessField::Migrations => task?.migrations as usize,
        })
    }

    fn cpu_value(&self, cpu: usize, field: usize) -> Result<usize, Error> {
        let (tasks, counts) = self.with_queue(cpu, |it| (it.tasks().len(), it.stats()))?;
        let field = CpuField::from_number(field).ok_or(Error::NoSuchCall)?;
        Ok(match field {
            CpuField::Tasks => tasks,
            CpuField::Ticks => stats::ticks(cpu),
            CpuField::Picks => counts.picks as usize,
            CpuField::SharedLocks => lock::shared_locks_taken(cpu),
        })
    }

    fn name(&mut self, of: usize, which: usize, address: usize, capacity: usize) -> Reply {
        let name = match NameOf::from_number(of).ok_or(Error::NoSuchCall)? {
            NameOf::Program => PROGRAMS.get(which).ok_or(Error::NoSuchProgram)?.0,
            NameOf::Process => self.process(which)?.1.name,
            NameOf::Policy => self.with_queue(which, RunQueue::kind)?.name(),
        };
        let name = &name[..name.floor_char_boundary(capacity)];
        self.image.space.write(address, name.as_bytes())?;
        Ok(Some(name.len()))
    }

    /// The process that the caller means by `pid`, ended or not.
    fn process(&self, pid: Pid) -> Result<(Pid, &Process), Error> {
        let pid = if pid == SELF { self.pid } else { pid };
        let process = self.processes.table.get(&pid);
        Ok((pid, process.ok_or(Error::NoSuchProcess)?))
    }

    /// The scheduler's side of a live process.
    fn task(&self, pid: Pid) -> Result<(&Task, sched::Status), Error> {
        let (pid, process) = self.process(pid)?;
        let status = self.processes.status(pid).ok_or(Error::NoSuchProcess)?;
        Ok((&process.task, status))
    }

    fn with_queue<R>(&self, cpu: usize, read: impl FnOnce(&RunQueue) -> R) -> Result<R, Error> {
        let scheduler = self.processes.scheduler;
        let found = (cpu < scheduler.cpus()).then(|| scheduler.with_queue(cpu, read));
        found.ok_or(Error::NoSuchCpu)
    }

    fn bytes(&mut self, address: usize, length: usize) -> Result<Vec<u8>, Error> {
        if length > MAX_TEXT {
            return Err(Error::BadText);
        }
        let mut bytes = vec![0; length];
        self.image.space.read(address, &mut bytes)?;
        Ok(bytes)
    }

    fn text(&mut self, address: usize, length: usize) -> Result<String, Error> {
        String::from_utf8(self.bytes(address, length)?).map_err(|_| Error::BadText)
    }
}
