//! The first process of a Linux guest with one CPU. It runs the workloads.

use std::io::{Error, Result};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fmt, thread};

use rustix::io::Errno;
use rustix::process::{Pid, setpriority_process};
use rustix::system::uname;
use rustix::thread::clock_nanosleep_absolute;
use rustix::time::{ClockId, Timespec, clock_gettime};
use workloads::{System, Worker};

/// Linux goes on with its start-up in kernel threads, after it has started this process.
const SETTLE: Duration = Duration::from_secs(30);

fn main() -> Result<()> {
    let args: Vec<_> = env::args().skip(1).collect();
    if let [flag, start, end] = &args[..]
        && flag == "--worker"
    {
        let time = |text: &str| text.parse().map_err(Error::other);
        let (start, end) = (time(start)?, time(end)?);
        print!("{}", Worker { start, end }.run::<Linux>(|| false));
        return Ok(());
    }
    thread::sleep(SETTLE);
    println!("Linux {}", uname().release().to_string_lossy());
    workloads::all::<Linux>()?;
    println!("done");
    // Linux panics if its first process ends.
    loop {
        thread::park();
    }
}

struct Linux;

impl System for Linux {
    type Child = Child;
    type Error = Error;

    fn now() -> u64 {
        let time = Duration::try_from(clock_gettime(ClockId::Monotonic));
        time.expect("a time after boot").as_nanos() as u64
    }

    fn sleep_until(time: u64) {
        let time = Timespec::try_from(Duration::from_nanos(time)).expect("584 years at most");
        while clock_nanosleep_absolute(ClockId::Monotonic, &time) == Err(Errno::INTR) {}
    }

    fn start(Worker { start, end }: Worker, nice: i8) -> Result<Child> {
        let child = Command::new("/init")
            .args(["--worker", &start.to_string(), &end.to_string()])
            .stdout(Stdio::piped())
            .spawn()?;
        setpriority_process(Some(Pid::from_child(&child)), nice.into())?;
        Ok(child)
    }

    fn wait(child: Child) -> Result<u32> {
        let output = child.wait_with_output()?.stdout;
        String::from_utf8_lossy(&output)
            .parse()
            .map_err(Error::other)
    }

    fn stop(mut child: Child) -> Result<()> {
        child.kill()?;
        child.wait().map(drop)
    }

    fn print_line(line: fmt::Arguments) {
        println!("{line}");
    }
}
