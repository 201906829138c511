//! A thread that takes up a piece of work only if another piece turns out to be slow.
//!
//! Most commands end before they could fill a pipe or miss a deadline. Starting or waking a thread
//! for each would cost more than the rest of their handling.

use parking_lot::{Condvar, Mutex, MutexGuard};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, mem, process, thread};

/// How long work waits, and how often the thread looks for it.
const DELAY: Duration = Duration::from_millis(4);

pub(crate) struct Standby(Arc<Mailbox>);

#[derive(Default)]
struct Mailbox {
    state: Mutex<StandbyState>,
    changed: Condvar,
}

#[derive(Default)]
enum StandbyState {
    #[default]
    Idle,
    /// It found nothing to do, and has to be woken.
    Asleep,
    Offered(Instant, &'static mut (dyn FnMut() + Send)),
    Working,
    Closed,
}

impl Standby {
    pub(crate) fn new() -> io::Result<Self> {
        let shared = Arc::new(Mailbox::default());
        let own = shared.clone();
        thread::Builder::new().spawn(move || own.serve())?;
        Ok(Self(shared))
    }

    /// Runs `main`, and beside it `work` if that takes long. Returns once both have ended.
    pub(crate) fn beside<T>(
        &mut self,
        work: &mut (dyn FnMut() + Send),
        main: impl FnOnce() -> T,
    ) -> T {
        struct Withdrawal<'s>(&'s Mailbox);
        impl Drop for Withdrawal<'_> {
            fn drop(&mut self) {
                let mut state = self.0.state.lock();
                (self.0.changed).wait_while(&mut state, |it| matches!(it, StandbyState::Working));
                if matches!(*state, StandbyState::Offered(..)) {
                    *state = StandbyState::Idle;
                }
            }
        }
        // SAFETY: only the lifetime changes. However this function is left, the withdrawal first
        // takes the work back or waits for its end.
        let work = unsafe {
            mem::transmute::<&mut (dyn FnMut() + Send), &'static mut (dyn FnMut() + Send)>(work)
        };
        let _withdrawal = Withdrawal(&self.0);
        let before = mem::replace(
            &mut *self.0.state.lock(),
            StandbyState::Offered(Instant::now(), work),
        );
        if matches!(before, StandbyState::Asleep) {
            self.0.changed.notify_all();
        }
        main()
    }
}

impl Drop for Standby {
    fn drop(&mut self) {
        *self.0.state.lock() = StandbyState::Closed;
        self.0.changed.notify_all();
    }
}

impl Mailbox {
    fn serve(&self) {
        let mut state = self.state.lock();
        loop {
            match mem::replace(&mut *state, StandbyState::Working) {
                StandbyState::Closed => return,
                StandbyState::Offered(since, work) if since.elapsed() >= DELAY => {
                    // A panic has been reported, and the other thread would wait for ever.
                    let work = || {
                        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| process::exit(101))
                    };
                    MutexGuard::unlocked(&mut state, work);
                    *state = StandbyState::Idle;
                    self.changed.notify_all();
                }
                offered @ StandbyState::Offered(..) => {
                    *state = offered;
                    self.changed.wait_for(&mut state, DELAY);
                }
                _ => {
                    *state = StandbyState::Asleep;
                    self.changed.wait(&mut state);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::mpsc::channel;

    #[test]
    fn work_that_is_waited_for_runs_and_has_ended_on_return() {
        let mut standby = Standby::new().unwrap();
        for round in 0..20 {
            let ((sender, receiver), mut ended) = (channel(), None);
            let mut work = || {
                sender.send(()).unwrap();
                ended = Some(round);
            };
            standby.beside(&mut work, || receiver.recv().unwrap());
            assert_eq!(ended, Some(round));
            standby.beside(&mut || {}, || {});
        }
    }
}
