//! The command line of a guest.

use super::uefi;
use crate::failure::{ConsoleFailure, OrCannot, Result};
use crate::image::{self, Image};
use crate::ostool::RunFile;
use crate::placeholders::Placeholders;
use crate::qemu_args::{self as args, path_field};
use graph_kdl::console::{Qemu, args_want_kvm};
use std::fs;
use std::process::Command;

/// A guest whose files have all been checked.
pub(crate) struct Guest {
    program: String,
    /// The user's own arguments. They come last, and a default that one of them covers is left out.
    pub(crate) own: Vec<String>,
    args: Vec<String>,
    /// Added after the user's, so that the user's devices keep their order.
    last: Vec<String>,
}

impl Guest {
    /// `scratch` is a folder for this guest alone. `hands_over` says that a person is at the console.
    pub(crate) fn prepare(
        qemu: &Qemu,
        config: &RunFile,
        placeholders: Placeholders<'_>,
        scratch: &str,
        hands_over: bool,
    ) -> Result<Self> {
        let mut guest = Self {
            program: placeholders.string(&qemu.program)?,
            own: [config.args.clone(), placeholders.words(&qemu.args)?].concat(),
            args: Vec::new(),
            last: Vec::new(),
        };
        for file in args::files(&guest.own) {
            image::magic(&file, "file")?;
        }
        guest.machine(qemu, placeholders)?;
        guest.console(hands_over);
        guest.disk(placeholders.optional(&qemu.disk)?)?;
        guest.boot(qemu, config, placeholders, scratch)?;
        Ok(guest)
    }

    fn add(&mut self, args: &[&str]) {
        self.args.extend(args.iter().map(|&arg| arg.to_owned()));
    }

    fn add_last(&mut self, args: &[&str]) {
        self.last.extend(args.iter().map(|&arg| arg.to_owned()));
    }

    fn add_unless(&mut self, covered_by: &[&str], args: &[&str]) {
        if !args::has(&self.own, covered_by) {
            self.add(args);
        }
    }

    fn machine(&mut self, qemu: &Qemu, placeholders: Placeholders<'_>) -> Result<()> {
        let kvm = qemu.accel.as_deref() == Some("kvm") || args_want_kvm(&self.own);
        if kvm {
            fs::File::options()
                .read(true)
                .write(true)
                .open("/dev/kvm")
                .or_cannot("open /dev/kvm")
                .map_err(crate::ConsoleFailure::infrastructure)?;
        }
        let (machine, cpu, memory) = match qemu.arch.as_str() {
            "riscv32" | "riscv64" => (Some("virt"), None, None),
            "aarch64" => (Some("virt"), Some("cortex-a72"), None),
            "arm" => (Some("virt"), None, None),
            "loongarch64" => (Some("virt"), None, Some("1G")),
            "x86_64" | "i386" => (Some("q35"), Some("max"), None),
            _ => (None, None, None),
        };
        let machines = args::values(&self.own, &["machine", "M"]);
        let own_accel = machines.iter().any(|value| value.contains("accel="));
        let named = args::machine(&self.own);
        // Other boards have their own processor.
        let family = named.as_ref().and_then(|name| name.split('-').next());
        let is_usual = matches!(family, None | Some("virt" | "q35" | "pc" | "microvm"));
        if let Some(machine) = machine.filter(|_| named.is_none()) {
            self.add(&["-machine", machine]);
        }
        if let Some(cpu) = if kvm {
            Some("host")
        } else {
            cpu.filter(|_| is_usual)
        } {
            self.add_unless(&["cpu"], &["-cpu", cpu]);
        }
        if let Some(memory) = memory {
            self.add_unless(&["m"], &["-m", memory]);
        }
        if !own_accel {
            self.add_unless(
                &["accel", "enable-kvm"],
                &["-accel", if kvm { "kvm" } else { "tcg" }],
            );
        }
        // The target's settings win over a run file's.
        for (option, value) in [("-m", &qemu.memory), ("-smp", &qemu.cpus)] {
            if let Some(value) = placeholders.optional(value)? {
                self.add_last(&[option, &value]);
            }
        }
        if qemu.deterministic {
            self.add_unless(&["icount"], &["-icount", "shift=3,sleep=off"]);
            self.add_unless(&["rtc"], &["-rtc", "base=2020-01-01,clock=vm"]);
            self.add_unless(&["seed"], &["-seed", "1"]);
        }
        Ok(())
    }

    fn console(&mut self, hands_over: bool) {
        self.add_unless(&["nographic", "display"], &["-display", "none"]);
        if !args::uses_stdio(&self.own) {
            self.add_unless(
                &["nographic"],
                &["-serial", if hands_over { "mon:stdio" } else { "stdio" }],
            );
        }
        self.add_unless(&["netdev", "nic", "net"], &["-nic", "none"]);
        if !hands_over && !args::decides_on_resets(&self.own) {
            // A guest that crashes into a reset would otherwise start again, and might pass.
            self.add(&["-no-reboot"]);
        }
    }

    fn disk(&mut self, disk: Option<String>) -> Result<()> {
        if let Some(block) = args::writable_blockdev(&self.own) {
            return Err(ConsoleFailure::new(format!(
                "`-blockdev {block}` would write to the stored image; use `-drive`, or say `read-only=on`"
            )));
        }
        self.add_unless(&["snapshot"], &["-snapshot"]);
        if let Some(disk) = disk {
            let format = if image::magic(&disk, "disk")? == b"QFI\xfb" {
                "qcow2"
            } else {
                "raw"
            };
            let drive = format!(
                "if=none,id=graph-disk,format={format},file={}",
                path_field(&disk)
            );
            self.add(&["-drive", &drive, "-device", "virtio-blk,drive=graph-disk"]);
        }
        Ok(())
    }

    fn boot(
        &mut self,
        qemu: &Qemu,
        config: &RunFile,
        placeholders: Placeholders<'_>,
        scratch: &str,
    ) -> Result<()> {
        let (bios, initrd) = (
            placeholders.optional(&qemu.bios)?,
            placeholders.optional(&qemu.initrd)?,
        );
        let (mut kernel, append) = (
            placeholders.optional(&qemu.kernel)?,
            placeholders.optional(&qemu.append)?,
        );
        let real_bios = bios
            .clone()
            .filter(|bios| !matches!(bios.as_str(), "none" | "default"));
        for (role, file) in [
            ("kernel", &kernel),
            ("initrd", &initrd),
            ("BIOS", &real_bios),
        ] {
            file.as_ref()
                .map(|file| image::magic(file, role))
                .transpose()?;
        }
        if let Some(initramfs) = &config.initramfs {
            image::magic(initramfs, "initramfs")?;
        }
        let is_flat = qemu.flat || config.to_bin || config.uefi;
        if let Some(elf) = kernel.as_mut().filter(|_| is_flat) {
            let flat = format!("{scratch}/kernel.bin");
            fs::write(&flat, Image::read(elf)?.bytes).or_cannot(format_args!("write {flat}"))?;
            *elf = flat;
        }
        let (mut file_initrd, mut file_append) = (config.initramfs.clone(), config.cmdline.clone());
        if qemu.uefi || config.uefi {
            if real_bios.is_none() {
                self.args.extend(uefi::firmware(&qemu.arch, &self.own)?);
            }
            // Only `-kernel` can hand over a command line and an initrd.
            let has_extras =
                initrd.is_some() || append.is_some() || args::has(&self.own, &["append", "initrd"]);
            if let Some(kernel) = kernel.take_if(|_| !has_extras) {
                let partition = uefi::SystemPartition {
                    kernel,
                    initramfs: file_initrd.take(),
                    cmdline: file_append.take(),
                };
                self.last.extend(partition.write(&qemu.arch, scratch)?);
            } else if kernel.is_some() && args::has(&self.args, &["kernel"]) {
                return Err(ConsoleFailure::new(
                    "U-Boot's UEFI takes no `append` or `initrd`; install EDK II for this architecture",
                ));
            }
        }
        let (initrd, append) = (initrd.or(file_initrd), append.or(file_append));
        for (option, value) in [
            ("-bios", bios),
            ("-kernel", kernel),
            ("-initrd", initrd),
            ("-append", append),
        ] {
            if let Some(value) = value {
                self.add_last(&[option, &value]);
            }
        }
        Ok(())
    }

    pub(crate) fn fixed_ports(&self) -> Vec<u16> {
        args::fixed_ports(&self.own)
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args).args(&self.own).args(&self.last);
        command
    }
}
