//! The system calls. [`Call`] says what each does.

use core::arch::asm;
use core::ops::Range;

use arrayvec::ArrayString;

use crate::{Call, CpuField, Error, MAX_CPUS, NameOf, Pid, ProcessField, State, Status};

pub type Result<T> = core::result::Result<T, Error>;
pub type Name = ArrayString<32>;

/// Makes a call by its number.
///
/// # Safety
/// The kernel may write to a buffer that the arguments name.
pub unsafe fn raw(number: usize, [a0, a1, a2, a3]: [usize; 4]) -> Result<usize> {
    let result: usize;
    // SAFETY: the kernel changes no register but a0, and the caller answers for memory.
    unsafe {
        asm!("ecall", in("a7") number, inout("a0") a0 => result,
            in("a1") a1, in("a2") a2, in("a3") a3, options(nostack));
    }
    Error::from_number(result.wrapping_neg()).map_or(Ok(result), Err)
}

fn call<const N: usize>(call: Call, given: [usize; N]) -> Result<usize> {
    let mut arguments = [0; 4];
    arguments[..N].copy_from_slice(&given);
    // SAFETY: only `name` passes a buffer to be written, and that is its own.
    unsafe { raw(call.number(), arguments) }
}

fn infallible<const N: usize>(which: Call, given: [usize; N]) -> usize {
    call(which, given).unwrap_or_else(|error| panic!("{error}"))
}

pub fn exit(status: Status) -> ! {
    loop {
        let _ = call(Call::Exit, [status as usize]);
    }
}

pub fn write(mut bytes: &[u8]) {
    while !bytes.is_empty() {
        bytes = &bytes[infallible(Call::Write, [bytes.as_ptr() as usize, bytes.len()])..];
    }
}

pub fn read() -> u8 {
    infallible(Call::Read, []) as u8
}

pub fn spawn(command: &str, flags: usize) -> Result<Pid> {
    call(Call::Spawn, [command.as_ptr() as _, command.len(), flags])
}

/// Returns only if it fails.
pub fn exec(command: &str) -> Error {
    call(Call::Exec, [command.as_ptr() as _, command.len()]).unwrap_err()
}

pub fn wait(pid: Pid) -> Result<Status> {
    call(Call::Wait, [pid]).map(|status| status as Status)
}

/// Spawns and waits.
pub fn run(command: &str) -> Result<Status> {
    wait(spawn(command, 0)?)
}

pub fn kill(pid: Pid) -> Result<()> {
    call(Call::Kill, [pid]).map(drop)
}

pub fn now() -> u64 {
    infallible(Call::Now, []) as u64
}

pub fn sleep_until(time: u64) {
    infallible(Call::SleepUntil, [time as usize]);
}

pub fn sleep(nanos: u64) {
    sleep_until(now() + nanos);
}

pub fn yield_now() {
    infallible(Call::Yield, []);
}

pub fn set_nice(pid: Pid, nice: isize) -> Result<()> {
    call(Call::SetNice, [pid, nice as usize]).map(drop)
}

pub fn set_slice(pid: Pid, nanos: u64) -> Result<()> {
    call(Call::SetSlice, [pid, nanos as usize]).map(drop)
}

pub fn set_affinity(pid: Pid, mask: usize) -> Result<()> {
    call(Call::SetAffinity, [pid, mask]).map(drop)
}

pub fn set_policy(cpu: usize, name: &str) -> Result<()> {
    call(Call::SetPolicy, [cpu, name.as_ptr() as _, name.len()]).map(drop)
}

pub fn log_stats(on: bool) {
    infallible(Call::LogStats, [on.into()]);
}

pub fn process(pid: Pid, field: ProcessField) -> Result<usize> {
    call(Call::ProcessValue, [pid, field.number()])
}

pub fn state(pid: Pid) -> Result<State> {
    State::from_number(process(pid, ProcessField::State)?).ok_or(Error::NoSuchCall)
}

pub fn nice(pid: Pid) -> Result<isize> {
    Ok(process(pid, ProcessField::Priority)? as isize - 20)
}

pub fn runtime(pid: Pid) -> Result<u64> {
    Ok(process(pid, ProcessField::Runtime)? as u64)
}

pub fn pids() -> impl Iterator<Item = Pid> {
    let after = |&pid: &Pid| call(Call::NextPid, [pid]).ok();
    core::iter::successors(after(&0), after)
}

pub fn cpu(cpu: usize, field: CpuField) -> Result<usize> {
    call(Call::CpuValue, [cpu, field.number()])
}

pub fn cpus() -> Range<usize> {
    let present = (0..MAX_CPUS).filter(|&index| cpu(index, CpuField::Ticks).is_ok());
    0..present.count()
}

pub fn name(of: NameOf, which: usize) -> Result<Name> {
    let mut buffer = [0; 32];
    let (address, capacity) = (buffer.as_mut_ptr() as usize, buffer.len());
    let length = call(Call::Name, [of.number(), which, address, capacity])?;
    let name = str::from_utf8(&buffer[..length]).ok();
    name.and_then(|name| Name::from(name).ok())
        .ok_or(Error::BadText)
}

pub fn programs() -> impl Iterator<Item = Name> {
    (0..).map_while(|index| name(NameOf::Program, index).ok())
}
