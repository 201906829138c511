//! Consoles and their scripts.

mod address;
mod keys;
mod lower;
mod script;
mod steps;
#[cfg(test)]
mod tests;
mod values;

pub use address::SerialAddress;
pub use keys::key_bytes;
pub(crate) use lower::lower;
pub use script::{ConsoleStep, JoinMode, LaneSpec, PatternSpec, Stat, StatCheck, Steps, all_steps};

use crate::Text;
use serde::{Deserialize, Serialize};

/// A body of consoles, with the script that drives them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    /// At least one. Steps refer to them by index.
    pub consoles: Vec<ConsoleSpec>,
    pub fail_on: Vec<FailOn>,
    pub script: Option<Steps>,
    /// Variables whose values must not reach the files that the session leaves.
    pub secret_env: Vec<String>,
    /// The target has `needs`, so a board may have just been reset.
    pub has_resources: bool,
}

/// One console of a target, and the name that `on=` knows it by.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConsoleSpec {
    pub name: String,
    pub device: Device,
    /// Other tools' keys in its run file, which the target accepts to do without.
    pub ignored_keys: Vec<String>,
}

/// What is at the other end of a console.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Device {
    Qemu(Box<Qemu>),
    /// A program and its arguments.
    Pty(Vec<Text>),
    Serial(Box<Serial>),
}

/// A `qemu` line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Qemu {
    pub arch: String,
    /// `qemu-system-ARCH`, unless `program=` names another.
    pub program: Text,
    pub kernel: Option<Text>,
    pub bios: Option<Text>,
    pub initrd: Option<Text>,
    pub disk: Option<Text>,
    pub config: Option<Text>,
    pub append: Option<Text>,
    pub memory: Option<Text>,
    pub cpus: Option<Text>,
    pub accel: Option<String>,
    pub deterministic: bool,
    pub uefi: bool,
    /// Boot a flat binary made from the ELF file.
    pub flat: bool,
    /// The name of an Ethernet cable to one other guest.
    pub link: Option<String>,
    /// TCP ports of the guest, each with the name under which its port on the host is recorded.
    pub forwards: Vec<(String, u16)>,
    pub args: Vec<Text>,
}

/// A `serial` line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Serial {
    /// Absent when `config` names it.
    pub device: Option<Text>,
    pub baud: Option<Text>,
    pub config: Option<Text>,
    /// An image to load and boot through U-Boot.
    pub kernel: Option<Text>,
    /// Where the kernel is loaded.
    pub address: Option<Text>,
    /// A folder that the board can read by TFTP.
    pub tftp: Option<Text>,
    /// The host's interface on the board's network. Without `tftp`, the image is served there.
    pub tftp_interface: Option<Text>,
    /// The key or word that stops U-Boot's countdown.
    pub stop_autoboot: Option<Text>,
    /// The kernel's architecture, which a flat binary does not tell.
    pub arch: Option<String>,
}

/// Output that fails the session, on one console or on all.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailOn {
    pub pattern: PatternSpec,
    pub on: Option<usize>,
}

impl Session {
    /// Every string that may hold a placeholder.
    pub fn texts(&self) -> Vec<&Text> {
        let mut texts = Vec::new();
        for console in &self.consoles {
            match &console.device {
                Device::Qemu(qemu) => {
                    texts.push(&qemu.program);
                    texts.extend(qemu.files());
                    texts.extend(
                        [&qemu.append, &qemu.memory, &qemu.cpus]
                            .into_iter()
                            .flatten(),
                    );
                    texts.extend(&qemu.args);
                }
                Device::Pty(argv) => texts.extend(argv),
                Device::Serial(serial) => {
                    texts.extend(serial.files());
                    let rest = [&serial.device, &serial.baud, &serial.address, &serial.tftp];
                    let loading = [&serial.tftp_interface, &serial.stop_autoboot];
                    texts.extend(rest.into_iter().chain(loading).flatten());
                }
            }
        }
        texts.extend(self.fail_on.iter().map(|fail| fail.pattern.text()));
        texts.extend(self.steps().into_iter().flat_map(ConsoleStep::texts));
        texts
    }

    /// The images and run files that the consoles read.
    pub fn input_files(&self) -> Vec<&Text> {
        self.devices()
            .flat_map(|device| match device {
                Device::Qemu(qemu) => qemu.files(),
                Device::Serial(serial) => serial.files(),
                Device::Pty(_) => Vec::new(),
            })
            .collect()
    }

    /// The ostool run files among [`Self::input_files`].
    pub fn configs(&self) -> Vec<&Text> {
        self.devices().filter_map(Device::config).collect()
    }

    /// The programs that the consoles and the `host` steps start.
    pub fn programs(&self) -> Vec<&Text> {
        let consoles = self.devices().filter_map(|device| match device {
            Device::Qemu(qemu) => Some(&qemu.program),
            Device::Pty(argv) => argv.first(),
            Device::Serial(_) => None,
        });
        let hosts = self.steps().into_iter().filter_map(|step| match step {
            ConsoleStep::Host(argv) => argv.first(),
            _ => None,
        });
        consoles.chain(hosts).collect()
    }

    /// Whether a guest asks for `/dev/kvm`.
    pub fn wants_kvm(&self) -> bool {
        self.devices().any(|device| {
            let Device::Qemu(qemu) = device else {
                return false;
            };
            let args: Vec<String> = (qemu.args.iter())
                .flat_map(|arg| arg.words(&|_| Vec::new()))
                .collect();
            qemu.accel.as_deref() == Some("kvm") || args_want_kvm(&args)
        })
    }

    fn devices(&self) -> impl Iterator<Item = &Device> {
        self.consoles.iter().map(|console| &console.device)
    }

    /// All steps, nested ones too.
    pub fn steps(&self) -> Vec<&ConsoleStep> {
        all_steps(self.script.as_deref().unwrap_or_default())
    }
}

impl Device {
    /// Its ostool run file.
    pub fn config(&self) -> Option<&Text> {
        match self {
            Self::Qemu(qemu) => qemu.config.as_ref(),
            Self::Serial(serial) => serial.config.as_ref(),
            Self::Pty(_) => None,
        }
    }
}

impl Qemu {
    fn files(&self) -> Vec<&Text> {
        // QEMU takes two words in the place of a firmware file.
        let bios = (self.bios.as_ref())
            .filter(|bios| !matches!(bios.plain().as_deref(), Some("none" | "default")));
        let files = [&self.kernel, &self.initrd, &self.disk, &self.config];
        files.into_iter().flatten().chain(bios).collect()
    }
}

impl Serial {
    fn files(&self) -> Vec<&Text> {
        self.kernel.iter().chain(&self.config).collect()
    }
}

/// Whether these arguments of QEMU ask for KVM.
pub fn args_want_kvm(args: &[String]) -> bool {
    args.iter().flat_map(|arg| arg.split(',')).any(|word| {
        matches!(word, "kvm" | "-enable-kvm" | "--enable-kvm") || word.starts_with("accel=kvm")
    })
}
