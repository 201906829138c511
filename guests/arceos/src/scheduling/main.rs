//! Measures the scheduler's shares and delays on the last CPU, and powers off.
//!
//! An emulator that counts instructions has one clock for all CPUs, so the others stay idle. Even
//! their ticks disturb the figures of any CPU but the last.

#![no_std]
#![no_main]

#[cfg(feature = "eevdf")]
mod eevdf;
mod system;

use axstd::io;
use axstd::os::arceos::modules::axhal;
use workloads::{Level, MILLISECOND};

use system::{ArceOs, pin};

/// Long enough that a tick more or less is under 1% of the smallest share.
const LENGTH: u64 = 20_000 * MILLISECOND;
const LEVELS: [Level; 3] = [Level::HIGH, Level::NORMAL, Level::LOW];

#[unsafe(no_mangle)]
fn main() {
    measure().expect("the measurements");
}

fn measure() -> io::Result<()> {
    pin(axhal::cpu_num() - 1);
    workloads::response::<ArceOs, 100>(Level::NORMAL)?;
    workloads::response::<ArceOs, 100>(Level::LOWEST)?;
    // Last, because tasks that start just after boot can carry lag from other CPUs' start-up.
    workloads::shares::<ArceOs>(LENGTH, &LEVELS)?;
    #[cfg(feature = "eevdf")]
    eevdf::exercise()?;
    Ok(())
}
