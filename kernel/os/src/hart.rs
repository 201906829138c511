//! The loop that every hart runs.

use abi::{BAD_ACCESS, ILLEGAL_INSTRUCTION, Status, TICK};

use crate::arch::user_mode::Trap;
use crate::arch::{clock, harts, uart};
use crate::console::log;
use crate::machine::{Machine, Running};
use crate::sleepers::Sleepers;
use crate::stats::StatsLog;
use crate::syscall;

pub(crate) struct Hart {
    cpu: usize,
    machine: Machine,
    running: Option<Running>,
    sleepers: Sleepers,
    stats: StatsLog,
    next_tick: u64,
    alarm: u64,
}

impl Hart {
    pub(crate) fn new(machine: Machine) -> Self {
        Self {
            cpu: harts::this_cpu(),
            machine,
            running: None,
            sleepers: Sleepers::default(),
            stats: StatsLog::default(),
            next_tick: 0,
            alarm: 0,
        }
    }

    pub(crate) fn run(mut self) -> ! {
        loop {
            uart::receive(|byte| self.machine.processes.lock().typed(byte));
            let alarm = self.schedule();
            if alarm != self.alarm {
                self.alarm = alarm;
                clock::set_alarm(alarm);
            }
            let Some(running) = &mut self.running else {
                riscv::asm::wfi();
                continue;
            };
            let image = &mut running.context;
            match image.registers.run(&image.space) {
                Trap::Interrupt => {}
                Trap::SystemCall => syscall::serve(self.machine, running, &mut self.sleepers),
                Trap::IllegalInstruction => {
                    let offence = format_args!("illegal instruction");
                    kill(self.machine, running, ILLEGAL_INSTRUCTION, offence);
                }
                Trap::BadAccess { address } => {
                    let offence = format_args!("bad access to {address:#x}");
                    kill(self.machine, running, BAD_ACCESS, offence);
                }
            }
        }
    }

    /// Chooses what to run, and returns the time at which to choose again.
    fn schedule(&mut self) -> u64 {
        let (scheduler, now) = (self.machine.scheduler, clock::now());
        self.sleepers.wake_due(now, scheduler);
        if now >= self.next_tick {
            self.next_tick = (now + 1).next_multiple_of(TICK);
            scheduler.tick(self.cpu);
            self.stats.tick(self.cpu, scheduler);
        }
        harts::acknowledge_interrupt();
        let turn_end = scheduler.schedule(self.cpu, &mut self.running);
        let events = turn_end.into_iter().chain(self.sleepers.next_due());
        events.fold(self.next_tick, u64::min)
    }
}

fn kill(machine: Machine, running: &Running, status: Status, offence: core::fmt::Arguments) {
    let (pid, pc) = (running.task.id(), running.context.registers.pc);
    let mut processes = machine.processes.lock();
    // Another hart may have been first.
    if let Some(name) = processes.alive(pid).map(|process| process.name) {
        log!("kernel: killed {name} ({pid}): {offence} at {pc:#x}");
        processes.end(pid, status);
    }
}
