//! The loop that every hart runs.

use alloc::boxed::Box;

use abi::{BAD_ACCESS, ILLEGAL_INSTRUCTION, Pid, TICK};

use crate::arch::user_mode::Trap;
use crate::arch::{clock, harts, uart};
use crate::console::log;
use crate::lock::Lock;
use crate::process::{Image, Processes};
use crate::syscall::Caller;

pub(crate) struct Hart {
    cpu: usize,
    running: Option<(Pid, Box<Image>)>,
    next_tick: u64,
    alarm: u64,
}

impl Hart {
    pub(crate) fn new(cpu: usize) -> Self {
        Self {
            cpu,
            running: None,
            next_tick: 0,
            alarm: 0,
        }
    }

    pub(crate) fn run(mut self, shared: &Lock<Processes>) -> ! {
        let mut trap = Trap::Interrupt;
        loop {
            let (alarm, to_interrupt) = shared.with(self.cpu, |processes| {
                processes.scheduler.advance(clock::now());
                self.handle(trap, processes);
                uart::receive(|byte| processes.typed(byte));
                let alarm = self.schedule(processes);
                (alarm, processes.scheduler.take_interrupts())
            });
            harts::interrupt(to_interrupt, self.cpu);
            if alarm != self.alarm {
                self.alarm = alarm;
                clock::set_alarm(alarm);
            }
            trap = match &mut self.running {
                Some((_, image)) => image.registers.run(&image.space),
                None => {
                    riscv::asm::wfi();
                    Trap::Interrupt
                }
            };
        }
    }

    fn handle(&mut self, trap: Trap, processes: &mut Processes) {
        let Some((pid, image)) = &mut self.running else {
            return;
        };
        let (cpu, pid, pc) = (self.cpu, *pid, image.registers.pc);
        // Another hart may have killed it.
        let Some(name) = processes.alive(pid).map(|process| process.name) else {
            return;
        };
        match trap {
            Trap::Interrupt => {}
            Trap::SystemCall => Caller {
                cpu,
                pid,
                image,
                processes,
            }
            .serve(),
            Trap::IllegalInstruction => {
                log!("kernel: killed {name} ({pid}): illegal instruction at {pc:#x}");
                processes.end(pid, ILLEGAL_INSTRUCTION);
            }
            Trap::BadAccess { address } => {
                log!("kernel: killed {name} ({pid}): bad access to {address:#x} at {pc:#x}");
                processes.end(pid, BAD_ACCESS);
            }
        }
    }

    /// Chooses what to run, and returns the time at which to choose again.
    fn schedule(&mut self, processes: &mut Processes) -> u64 {
        // Read again, so that the caller pays for its system call.
        let now = clock::now();
        processes.scheduler.advance(now);
        processes.wake_sleepers(now);
        if now >= self.next_tick {
            self.next_tick = (now + 1).next_multiple_of(TICK);
            processes.scheduler.tick(self.cpu);
            let queue = &processes.scheduler.queues()[self.cpu];
            processes.stats.tick(self.cpu, queue);
        }

        let next = processes.scheduler.schedule(self.cpu);
        if next != self.running.as_ref().map(|(pid, _)| *pid) {
            self.switch_to(next, processes);
        }

        let slice_end = processes.scheduler.slice_left(self.cpu).map(|it| now + it);
        let events = slice_end.into_iter().chain(processes.next_wake_up());
        events.fold(self.next_tick, u64::min)
    }

    fn switch_to(&mut self, next: Option<Pid>, processes: &mut Processes) {
        if let Some((pid, image)) = self.running.take()
            && let Some(process) = processes.alive(pid)
        {
            image.space.deactivate();
            process.image = Some(image);
        }
        self.running = next.map(|pid| {
            let image = processes.alive(pid).and_then(|it| it.image.take());
            (pid, image.expect("the task is alive, and on no other hart"))
        });
    }
}
