//! Measures the scheduler's shares and delays on each CPU, and powers off.
//!
//! The CPUs take turns, since an emulator that counts instructions has one clock for them all.

#![no_std]
#![no_main]

#[cfg(feature = "eevdf")]
mod eevdf;
mod system;

use axstd::os::arceos::modules::axhal;
use axstd::{io, println};
use workloads::{Level, MILLISECOND};

use system::{ArceOs, pin};

const LENGTH: u64 = 10_000 * MILLISECOND;
const LEVELS: [Level; 3] = [Level::HIGH, Level::NORMAL, Level::LOW];

#[unsafe(no_mangle)]
fn main() {
    measure().expect("the measurements");
}

fn measure() -> io::Result<()> {
    for cpu in 0..axhal::cpu_num() {
        pin(cpu);
        println!("cpu{cpu}");
        workloads::shares::<ArceOs>(LENGTH, &LEVELS)?;
        workloads::response::<ArceOs, 100>(Level::NORMAL)?;
        workloads::response::<ArceOs, 100>(Level::LOWEST)?;
    }
    #[cfg(feature = "eevdf")]
    eevdf::exercise()?;
    Ok(())
}
