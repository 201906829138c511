//! One session from start to end: check everything, connect, load, run the script, clean up.

use crate::Job;
use crate::console::Console;
use crate::failure::{Context, Failure, Result};
use crate::fill::{Fill, Values};
use crate::ostool::Config;
use crate::pattern::Pattern;
use crate::port::Port;
use crate::program;
use crate::qemu::{Guest, Monitor, Network};
use crate::records::Records;
use crate::rig::Rig;
use crate::script::Script;
use crate::terminal;
use crate::uboot::Load;
use graph_kdl::console::{Device, Qemu, Step};
use std::fs;
use std::rc::Rc;
use std::time::Duration;

/// A guest that hangs must not hang the build.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const DEFAULT_BAUD: u32 = 115_200;

/// A console that is ready to be connected.
enum Prepared<'a> {
    Qemu(&'a Qemu, Guest),
    Pty(Vec<String>),
    Serial {
        device: String,
        baud: u32,
        load: Option<Load<'a>>,
    },
}

struct Session<'a> {
    job: &'a Job,
    fill: Fill<'a>,
    /// One for each console, and empty where it has no run file.
    configs: Vec<Config>,
    /// A person, not a script, is at the first console.
    attended: bool,
}

/// `scratch` is an empty folder that lasts as long as the rig.
pub(crate) fn run(
    job: &Job,
    scratch: &str,
    rig: &mut Rig<'_>,
    records: &mut Records,
) -> Result<()> {
    let fill = Fill {
        holes: &job.values,
        recorded: &Values::new(),
    };
    let configs = job
        .session
        .consoles
        .iter()
        .map(|console| Config::of(&console.device, fill, scratch));
    let session = Session {
        job,
        fill,
        configs: configs.collect::<Result<_>>()?,
        attended: job.interactive && job.session.script.is_none(),
    };
    rig.timeout = session.timeout();
    rig.mirrored = if session.attended {
        1
    } else if job.interactive {
        usize::MAX
    } else {
        0
    };
    let prepared = (0..session.configs.len()).map(|index| session.prepare(index, scratch));
    let prepared = prepared.collect::<Result<Vec<_>>>()?;
    let mut network = Network::default();
    let verdict = session.drive(&prepared, &mut network, rig, records);
    rig.stop_programs();
    // Also after a failure or a signal.
    let powered_off: Vec<_> = session.configs.iter().map(Config::power_off).collect();
    verdict.and(powered_off.into_iter().collect())
}

impl Session<'_> {
    /// The shortest that is set. In a run file, 0 sets none and turns the default off.
    fn timeout(&self) -> Option<Duration> {
        let from_files = self.configs.iter().filter_map(|config| config.timeout);
        let seconds: Vec<u64> = from_files.filter(|_| !self.attended).collect();
        let unset = self.job.timeout.is_none() && seconds.is_empty() && !self.job.interactive;
        (seconds
            .into_iter()
            .filter(|&seconds| seconds > 0)
            .map(Duration::from_secs))
        .chain(self.job.timeout)
        .chain(unset.then_some(DEFAULT_TIMEOUT))
        .min()
    }

    fn prepare(&self, index: usize, scratch: &str) -> Result<Prepared<'_>> {
        let (config, fill) = (&self.configs[index], self.fill);
        Ok(match &self.job.session.consoles[index].device {
            Device::Qemu(qemu) => {
                let scratch = format!("{scratch}/{index}");
                fs::create_dir(&scratch).or_cannot(format_args!("make {scratch}"))?;
                Prepared::Qemu(
                    qemu,
                    Guest::prepare(qemu, config, fill, &scratch, self.attended)?,
                )
            }
            Device::Pty(argv) => Prepared::Pty(fill.words(argv)?),
            Device::Serial(serial) => {
                let device = fill.optional(&serial.device)?.or(config.serial.clone());
                let baud = fill.optional(&serial.baud)?.or(config.baud_rate.clone());
                let baud = baud.map(|baud| {
                    baud.parse()
                        .or_cannot(format_args!("read the baud rate `{baud}`"))
                });
                Prepared::Serial {
                    device: device.ok_or_else(|| {
                        Failure::new(
                            "the run file's `serial` is missing or empty; is its variable set?",
                        )
                    })?,
                    baud: baud.transpose()?.unwrap_or(DEFAULT_BAUD),
                    load: Load::prepare(serial, config, fill)?,
                }
            }
        })
    }

    fn drive(
        &self,
        prepared: &[Prepared<'_>],
        network: &mut Network,
        rig: &mut Rig<'_>,
        records: &mut Records,
    ) -> Result<()> {
        let steps = self.steps()?;
        let values = self.connect(prepared, &steps, network, rig)?;
        let mut cursors = vec![0; prepared.len()];
        for (on, console) in prepared.iter().enumerate() {
            match (console, self.configs[on].start_reset()?) {
                (
                    Prepared::Serial {
                        load: Some(load), ..
                    },
                    reset,
                ) => cursors[on] = load.boot(rig, on, reset)?,
                (_, Some(mut reset)) => {
                    while !reset.has_succeeded("board_reset_cmd")? {
                        rig.wait(None, &[reset.exit_fd()])?;
                    }
                }
                (_, None) => {}
            }
        }
        if self.attended {
            return terminal::attend(rig);
        }
        Script::new(steps.into(), cursors, values, &self.job.values, records).run(rig)?;
        rig.finish()
    }

    /// Gives the values that the script starts with.
    fn connect(
        &self,
        prepared: &[Prepared<'_>],
        steps: &[Step],
        network: &mut Network,
        rig: &mut Rig<'_>,
    ) -> Result<Values> {
        let ports = prepared.iter().flat_map(|console| match console {
            Prepared::Qemu(_, guest) => guest.fixed_ports(),
            _ => Vec::new(),
        });
        network.claim(ports.collect(), rig)?;
        let mut values = Values::new();
        for (index, console) in prepared.iter().enumerate() {
            let fail_on = self.fail_on(index)?;
            let port = match console {
                Prepared::Qemu(qemu, guest) => {
                    let mut command = network.connect(qemu, guest, &mut values)?;
                    let monitor =
                        awaits_exit(steps, index).then(|| Monitor::attach(guest, &mut command));
                    Port::piped(
                        command,
                        monitor.transpose().or_cannot("reach QEMU's monitor")?,
                    )
                }
                Prepared::Pty(argv) => Port::pty(
                    program::command(argv)?,
                    terminal::window().filter(|_| self.attended),
                ),
                Prepared::Serial { device, baud, .. } => Port::serial(device, *baud),
            };
            rig.consoles.push(Console::new(
                &self.job.session.consoles[index].name,
                port?,
                fail_on,
            ));
        }
        Ok(values)
    }

    fn fail_on(&self, index: usize) -> Result<Vec<Rc<Pattern>>> {
        if self.attended {
            return Ok(Vec::new());
        }
        let own = (self.job.session.fail_on.iter())
            .filter(|fail| fail.on.is_none_or(|on| on == index))
            .map(|fail| Pattern::new(&self.fill.pattern(&fail.pattern)?));
        let from_file = self.configs[index]
            .fail_regex
            .iter()
            .map(|regex| Pattern::regex(regex));
        own.chain(from_file)
            .map(|pattern| pattern.map(Rc::new))
            .collect()
    }

    /// The script, and then what the run files ask for. With neither, a program must exit with 0.
    fn steps(&self) -> Result<Vec<Step>> {
        if self.attended {
            return Ok(Vec::new());
        }
        let script = self.job.session.script.as_ref();
        let mut steps = script.map(|steps| steps.to_vec()).unwrap_or_default();
        for (on, config) in self.configs.iter().enumerate() {
            steps.extend(config.steps(on));
            if script.is_some() || !config.success_regex.is_empty() {
                continue;
            }
            if matches!(self.job.session.consoles[on].device, Device::Serial(_)) {
                return Err(Failure::new(
                    "nothing says when the board has passed; add a `script`, or a `success_regex` to the run file",
                ));
            }
            let (code, timeout) = (0, None);
            steps.push(Step::ExpectExit { on, code, timeout });
        }
        Ok(steps)
    }
}

fn awaits_exit(steps: &[Step], console: usize) -> bool {
    steps.iter().any(|step| match step {
        Step::ExpectExit { on, .. } => *on == console,
        Step::Repeat { steps, .. } => awaits_exit(steps, console),
        Step::Parallel { lanes, .. } => lanes.iter().any(|lane| awaits_exit(&lane.steps, console)),
        _ => false,
    })
}
