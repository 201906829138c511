//! One session from start to end: check everything, connect, load, run the script, clean up.

use crate::console::Console;
use crate::event_loop::EventLoop;
use crate::failure::{ConsoleFailure, OrCannot, Result};
use crate::job::{self, ConsoleJob};
use crate::last_line::LastLine;
use crate::ostool::RunFile;
use crate::pattern::OutputPattern;
use crate::placeholders::{Placeholders, RecordedValues};
use crate::port::{Port, ProcessPort, SerialPort};
use crate::qemu::{Guest, Network, halt_for_gdb};
use crate::qmp::QemuMonitor;
use crate::records::Records;
use crate::script::Script;
use crate::uboot::KernelLoader;
use crate::{interactive, program};
use graph_kdl::console::{ConsoleStep, Device, Qemu, SerialAddress, all_steps};
use std::fs;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// A guest that hangs must not hang the build.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// A run file's `timeout` also bounds the wait for U-Boot, but never to less than this.
const LEAST_WAIT_FOR_U_BOOT: Duration = Duration::from_secs(60);
/// ostool watches `fail_regex` for this long after the last step.
const RUN_FILE_WATCH: Duration = Duration::from_millis(500);
const DEFAULT_BAUD: u32 = 115_200;

/// A console that is ready to be connected.
enum PreparedDevice<'a> {
    Qemu(&'a Qemu, Guest),
    Pty(Vec<String>),
    Serial {
        address: SerialAddress,
        baud: u32,
        loader: Option<Box<KernelLoader<'a>>>,
    },
}

struct PreparedConsole<'a> {
    name: &'a str,
    device: PreparedDevice<'a>,
    /// Empty where it has none.
    run_file: &'a RunFile,
    /// The target's own patterns, and the run file's.
    fail_on: Vec<Rc<OutputPattern>>,
    fail_regex: Vec<Rc<OutputPattern>>,
}

struct SessionRunner<'a> {
    job: &'a ConsoleJob,
    placeholders: Placeholders<'a>,
    run_files: Vec<RunFile>,
    scratch: &'a str,
    /// A person, not a script, is at the first console.
    hands_over: bool,
}

/// `scratch` is an empty folder that lasts as long as `events`.
pub(crate) fn run(
    job: &ConsoleJob,
    scratch: &str,
    events: &mut EventLoop<'_>,
    records: &mut Records,
) -> Result<()> {
    let placeholders = Placeholders {
        known: &job.values,
        recorded: &RecordedValues::new(),
    };
    let run_files =
        (job.session.consoles.iter()).map(|console| RunFile::of(console, placeholders, scratch));
    let session = SessionRunner {
        job,
        placeholders,
        run_files: run_files.collect::<Result<_>>()?,
        scratch,
        hands_over: job.interactive && job.session.script.is_none(),
    };
    events.set_timeout(job.timeout);
    events.mirrored = match (session.hands_over, job.interactive) {
        (true, _) => 1,
        (false, true) => usize::MAX,
        (false, false) => 0,
    };
    events.last_line = (!job.interactive).then(LastLine::new);
    let prepared = (0..session.run_files.len()).map(|index| session.prepare(index, scratch));
    let prepared = prepared.collect::<Result<Vec<_>>>()?;
    let mut network = Network::default();
    let verdict = session.drive(&prepared, &mut network, events, records);
    events.stop_programs();
    // Also after a failure or a signal.
    let powered_off: Vec<_> = session.run_files.iter().map(RunFile::power_off).collect();
    (verdict.map_err(|failure| events.with_missing_port(failure)))
        .and(powered_off.into_iter().collect())
}

impl SessionRunner<'_> {
    fn default_timeout(&self) -> Option<Duration> {
        (self.job.timeout.is_none() && !self.job.interactive).then_some(DEFAULT_TIMEOUT)
    }

    /// The shortest that a run file sets. There, 0 sets none and turns the default off.
    fn script_timeout(&self) -> Option<Duration> {
        let mut seconds = self.run_files.iter().filter_map(|it| it.timeout).peekable();
        if self.hands_over || seconds.peek().is_none() {
            return self.default_timeout();
        }
        seconds.filter(|&it| it > 0).min().map(Duration::from_secs)
    }

    fn prepare(&self, index: usize, scratch: &str) -> Result<PreparedConsole<'_>> {
        let (run_file, placeholders) = (&self.run_files[index], self.placeholders);
        let console = &self.job.session.consoles[index];
        let device = match &console.device {
            Device::Qemu(qemu) => {
                let scratch = format!("{scratch}/{index}");
                fs::create_dir(&scratch).or_cannot(format_args!("make {scratch}"))?;
                let guest =
                    Guest::prepare(qemu, run_file, placeholders, &scratch, self.hands_over)?;
                PreparedDevice::Qemu(qemu, guest)
            }
            Device::Pty(argv) => PreparedDevice::Pty(placeholders.words(argv)?),
            Device::Serial(serial) => {
                let baud = placeholders
                    .optional(&serial.baud)?
                    .or(run_file.baud_rate.clone());
                let baud = baud.map(|it| {
                    it.parse()
                        .or_cannot(format_args!("read the baud rate `{it}`"))
                });
                PreparedDevice::Serial {
                    address: job::serial_address(serial, run_file, placeholders)?,
                    baud: baud.transpose()?.unwrap_or(DEFAULT_BAUD),
                    loader: KernelLoader::prepare(serial, run_file, placeholders)?.map(Box::new),
                }
            }
        };
        let fail_on = (self.job.session.fail_on.iter())
            .filter(|fail| !self.hands_over && fail.on.is_none_or(|on| on == index))
            .map(|fail| OutputPattern::new(&placeholders.pattern(&fail.pattern)?).map(Rc::new));
        let fail_regex = (run_file.fail_regex.iter().filter(|_| !self.hands_over))
            .map(|regex| OutputPattern::regex(regex).map(Rc::new));
        Ok(PreparedConsole {
            name: &console.name,
            device,
            run_file,
            fail_on: fail_on.collect::<Result<_>>()?,
            fail_regex: fail_regex.collect::<Result<_>>()?,
        })
    }

    fn drive(
        &self,
        prepared: &[PreparedConsole<'_>],
        network: &mut Network,
        events: &mut EventLoop<'_>,
        records: &mut Records,
    ) -> Result<()> {
        let steps = self.steps()?;
        events.begin_stage(self.script_timeout());
        let ports = prepared.iter().flat_map(|console| match &console.device {
            PreparedDevice::Qemu(_, guest) => guest.fixed_ports(),
            _ => Vec::new(),
        });
        network.claim(ports.collect(), events)?;
        let mut values = RecordedValues::new();
        for (on, console) in prepared.iter().enumerate() {
            let port = self.connect(console, asks_why_it_ends(&steps, on), network, &mut values)?;
            events.consoles.push(Console::new(console.name, port));
            if console.run_file.has_fail_patterns() {
                events.consoles[on].watch_after_end = RUN_FILE_WATCH;
            }
            if !matches!(console.device, PreparedDevice::Serial { .. }) {
                events.consoles[on].fail_on_from(0, &console.fail_on);
                events.consoles[on].fail_on_from(0, &console.fail_regex);
            }
        }
        let mut cursors = vec![0; prepared.len()];
        for (on, console) in prepared.iter().enumerate() {
            if let PreparedDevice::Serial { loader, .. } = &console.device {
                cursors[on] = self.start_board(console, loader.as_deref(), on, events)?;
                events.begin_stage(self.script_timeout());
            }
        }
        if self.hands_over {
            return interactive::hand_over(events);
        }
        Script::new(steps.into(), cursors, values, &self.job.values, records).run(events)?;
        events.finish()
    }

    /// Adds to `values` the ports that a guest forwards.
    fn connect(
        &self,
        console: &PreparedConsole<'_>,
        with_monitor: bool,
        network: &mut Network,
        values: &mut RecordedValues,
    ) -> Result<Port> {
        Ok(match &console.device {
            PreparedDevice::Qemu(qemu, guest) => {
                let mut command = network.connect(qemu, guest, values)?;
                if self.job.gdb {
                    let (name, kernel) = (console.name, self.placeholders.optional(&qemu.kernel)?);
                    let socket = format!("{}/{name}.gdb", self.scratch);
                    let gdb = halt_for_gdb(&mut command, &qemu.arch, kernel.as_deref(), &socket)?;
                    eprintln!("{name} is halted. In another terminal, run:\n  {gdb}");
                }
                let monitor = with_monitor.then(|| QemuMonitor::attach(&guest.own, &mut command));
                let monitor = monitor.transpose().or_cannot("reach QEMU's monitor")?;
                Port::Process(ProcessPort::piped(command, monitor)?)
            }
            PreparedDevice::Pty(argv) => {
                let window = interactive::window().filter(|_| self.hands_over);
                Port::Process(ProcessPort::pty(program::command(argv)?, window)?)
            }
            PreparedDevice::Serial { address, baud, .. } => {
                let is_reset =
                    self.job.session.has_resources || console.run_file.board_reset_cmd.is_some();
                let port = SerialPort::open(address.clone(), *baud, is_reset);
                match port.open_failure() {
                    Some(failure) if port.is_closed() => return Err(failure),
                    _ => Port::Serial(port),
                }
            }
        })
    }

    /// Resets a board and loads its kernel. Gives the position from which its output counts.
    fn start_board(
        &self,
        console: &PreparedConsole<'_>,
        loader: Option<&KernelLoader<'_>>,
        on: usize,
        events: &mut EventLoop<'_>,
    ) -> Result<usize> {
        events.begin_stage(
            self.script_timeout()
                .map(|it| it.max(LEAST_WAIT_FOR_U_BOOT)),
        );
        while (events.consoles[on].port.serial()).is_some_and(SerialPort::is_starting) {
            events.wait(None, &[])?;
        }
        if events.consoles[on].transcript.end() == 0 {
            events.consoles[on].still_connected()?;
        }
        let reset = console.run_file.start_reset()?;
        let Some(loader) = loader else {
            let mut start = 0;
            if let Some(mut reset) = reset {
                while !reset.has_succeeded("board_reset_cmd")? {
                    events.wait(None, &[reset.exit_fd()])?;
                }
                // What came before the command's end may still be unread.
                events.wait(Some(Instant::now()), &[])?;
                start = events.consoles[on].transcript.end();
            }
            events.consoles[on].fail_on_from(start, &console.fail_on);
            events.consoles[on].fail_on_from(start, &console.fail_regex);
            return Ok(start);
        };
        let shell = loader.reach(events, on, reset)?;
        shell.events.consoles[on].fail_on_from(shell.reset_ended, &console.fail_on);
        shell.events.begin_stage(self.default_timeout());
        loader.boot(shell, self.script_timeout(), &console.fail_regex)
    }

    /// The script, and then what the run files ask for. With neither, a program must exit with 0.
    fn steps(&self) -> Result<Vec<ConsoleStep>> {
        if self.hands_over {
            return Ok(Vec::new());
        }
        let script = self.job.session.script.as_ref();
        let mut steps = script.map(|steps| steps.to_vec()).unwrap_or_default();
        for (on, run_file) in self.run_files.iter().enumerate() {
            let console = &self.job.session.consoles[on];
            run_file.check_ignored_keys(&console.ignored_keys)?;
            steps.extend(run_file.steps(on));
            if script.is_some() || run_file.has_verdict() {
                continue;
            }
            if matches!(console.device, Device::Serial(_)) {
                return Err(ConsoleFailure::new(
                    "nothing says when the board has passed; add a `script`, or a `success_regex` to the run file",
                ));
            }
            let (code, timeout) = (0, None);
            steps.push(ConsoleStep::ExpectExit { on, code, timeout });
        }
        Ok(steps)
    }
}

/// Whether a guest's end could go unnoticed or be misread, without QEMU's monitor to report it.
fn asks_why_it_ends(steps: &[ConsoleStep], console: usize) -> bool {
    all_steps(steps).into_iter().any(|step| match *step {
        ConsoleStep::ExpectExit { .. } | ConsoleStep::Sleep(_) | ConsoleStep::Host(_) => true,
        ConsoleStep::Expect { on, .. }
        | ConsoleStep::Send { on, .. }
        | ConsoleStep::Key { on, .. } => on != console,
        ConsoleStep::FailOn { .. }
        | ConsoleStep::Set { .. }
        | ConsoleStep::Repeat { .. }
        | ConsoleStep::Parallel { .. }
        | ConsoleStep::WaitAll
        | ConsoleStep::Check(_) => false,
    })
}
