//! What only our scheduler has: statistics, and a policy for each CPU.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use axsched::PolicyKind;
use axstd::os::arceos::modules::{axhal, axtask};
use axstd::{io, print, println, thread};
use workloads::{Level, MILLISECOND, System};

use crate::system::{ArceOs, pin};
use crate::{LENGTH, LEVELS};

const THREADS: usize = 8;
const STEPS: usize = 250;

static FINISHED: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn exercise() -> io::Result<()> {
    let last = axhal::cpu_num() - 1;
    assert!(!axtask::set_priority(20));
    assert!(!axsched::set_policy(last + 1, PolicyKind::Fifo));

    // Round robin ignores nice values, so equal shares show that it has taken over.
    assert!(axsched::set_policy(last, PolicyKind::RoundRobin));
    print!("policies");
    for policy in (0..).map_while(axsched::policy) {
        print!(" {}", policy.name());
    }
    println!();
    let equal = LEVELS.map(|level| Level::new(level.nice, 1));
    workloads::shares::<ArceOs>(LENGTH / 4, &equal)?;

    // They are not joined: while a handle to an ended thread lives, ArceOS spins to free it.
    for seed in 0..THREADS {
        thread::spawn(move || churn(seed));
    }
    while FINISHED.load(Relaxed) < THREADS {
        ArceOs::sleep_until(ArceOs::now() + 100 * MILLISECOND);
    }
    println!("churn done");
    for (cpu, stats) in (0..).map_while(axsched::stats).enumerate() {
        println!("stats cpu{cpu} {stats}");
    }
    Ok(())
}

/// Migrates, yields and changes policies, on all CPUs at once. A lost task never finishes.
fn churn(seed: usize) {
    let cpus = axhal::cpu_num();
    for step in 0..STEPS {
        pin((seed + step) % cpus);
        assert!(axtask::set_priority((step % 11) as isize - 5));
        assert!(axsched::set_policy(
            step / 3 % cpus,
            PolicyKind::ALL[(seed + step / 7) % 3]
        ));
        workloads::work();
        thread::yield_now();
    }
    FINISHED.fetch_add(1, Relaxed);
}
