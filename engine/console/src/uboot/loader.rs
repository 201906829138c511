//! Loads a kernel into a board through U-Boot, and starts it.

use super::fit::Fit;
use super::shell::UbootShell;
use super::upload::Upload;
use crate::event_loop::EventLoop;
use crate::failure::{ConsoleFailure, OrCannot, Result};
use crate::image::Image;
use crate::ostool::RunFile;
use crate::pattern::OutputPattern;
use crate::placeholders::Placeholders;
use crate::program::ConsoleProgram;
use graph_kdl::console::{Serial, key_bytes};
use std::fs;
use std::rc::Rc;
use std::time::Duration;

/// The keys of a run file that mean nothing without a kernel.
const LOADING_KEYS: &[&str] = &[
    "dtb_file",
    "kernel_load_addr",
    "fit_load_addr",
    "bootm_addr",
    "initramfs",
    "cmdline",
    "uboot_cmd",
    "net",
];

/// A kernel for a board, with every file read and every setting checked.
pub(crate) struct KernelLoader<'a> {
    run_file: &'a RunFile,
    kernel: Vec<u8>,
    arch: String,
    address: Option<u64>,
    fit_address: Option<u64>,
    bootm_address: Option<u64>,
    device_tree: Option<Vec<u8>>,
    initramfs: Option<Vec<u8>>,
    /// The key or word that stops the countdown, where Ctrl-C does not.
    stop_autoboot: Option<String>,
    upload: Upload<'a>,
}

impl<'a> KernelLoader<'a> {
    pub(crate) fn prepare(
        serial: &Serial,
        run_file: &'a RunFile,
        placeholders: Placeholders<'_>,
    ) -> Result<Option<Self>> {
        let Some(path) = placeholders.optional(&serial.kernel)? else {
            return match run_file.first_of(LOADING_KEYS) {
                Some(key) => Err(ConsoleFailure::new(format!(
                    "the run file's `{key}` is for loading a kernel; add `kernel=` to `serial`"
                ))),
                None => Ok(None),
            };
        };
        let image = Image::read(&path)?;
        let arch = (serial.arch.as_deref().or(image.arch)).ok_or_else(|| {
            ConsoleFailure::new(format!(
                "{path} does not tell its architecture; add `arch=` to `serial`"
            ))
        })?;
        let is_unquotable = |c: char| c == '\'' || c.is_control();
        if (run_file.cmdline.as_ref()).is_some_and(|it| it.contains(is_unquotable)) {
            return Err(ConsoleFailure::new(
                "U-Boot cannot take a `cmdline` with a single quote or a control character",
            ));
        }
        let address = placeholders.optional(&serial.address)?;
        let parse = |text: Option<&String>| text.map(|it| parse_address(it)).transpose();
        let read = |path: &Option<String>, role: &str| {
            let read = |path| fs::read(path).or_cannot(format_args!("read the {role} {path}"));
            path.as_ref().map(read).transpose()
        };
        Ok(Some(Self {
            run_file,
            arch: arch.to_owned(),
            kernel: image.bytes,
            address: parse(address.as_ref().or(run_file.kernel_load_addr.as_ref()))?,
            fit_address: parse(run_file.fit_load_addr.as_ref())?,
            bootm_address: parse(run_file.bootm_addr.as_ref())?,
            device_tree: read(&run_file.dtb_file, "device tree")?,
            initramfs: read(&run_file.initramfs, "initramfs")?,
            stop_autoboot: placeholders.optional(&serial.stop_autoboot)?,
            upload: Upload::prepare(serial, run_file, placeholders)?,
        }))
    }

    /// Stops U-Boot's countdown, from now until it answers after the end of `reset`.
    pub(crate) fn reach<'s, 'e>(
        &self,
        events: &'s mut EventLoop<'e>,
        on: usize,
        reset: Option<ConsoleProgram>,
    ) -> Result<UbootShell<'s, 'e>> {
        let (keys, doing) = match &self.stop_autoboot {
            Some(stop) => (
                key_bytes(stop).unwrap_or_else(|| stop.clone().into()),
                format!("waiting for U-Boot to answer `{stop}`"),
            ),
            None => (
                Vec::new(),
                "waiting for U-Boot to answer Ctrl-C; if it wants another key or a word, set `stop-autoboot=`".to_owned(),
            ),
        };
        UbootShell::reach(events, on, reset, &keys).map_err(|failure| failure.during(&doing, on))
    }

    /// `timeout` and `fail_regex` start at `bootm`. Gives the position in the console's output
    /// where the kernel's own begins.
    pub(crate) fn boot(
        &self,
        mut shell: UbootShell<'_, '_>,
        timeout: Option<Duration>,
        fail_regex: &[Rc<OutputPattern>],
    ) -> Result<usize> {
        let on = shell.on;
        let loaded = (self.load(&mut shell))
            .map_err(|failure| failure.during("loading the kernel through U-Boot", on))?;
        shell.events.begin_stage(timeout);
        shell.events.consoles[on].fail_on_from(shell.cursor, fail_regex);
        (self.start(&mut shell, self.bootm_address.unwrap_or(loaded)))
            .map_err(|failure| failure.during("starting the kernel from U-Boot", on))?;
        if let Some(banner) = &shell.banner {
            let banner = Rc::new(OutputPattern::text(banner)?);
            shell.events.consoles[on].watch_for_restart(shell.cursor, banner);
        }
        Ok(shell.cursor)
    }

    /// Gives the address of the image, which `bootm` unpacks from there.
    fn load(&self, shell: &mut UbootShell<'_, '_>) -> Result<u64> {
        for command in &self.run_file.uboot_cmd {
            shell.run(command)?;
        }
        let address = match self.address {
            Some(address) => address,
            None => (shell.address(&["kernel_addr_r", "loadaddr"])?).ok_or_else(|| {
                ConsoleFailure::new("U-Boot has no kernel_addr_r; add `address=` to `serial`")
            })?,
        };
        const APART: u64 = 32 << 20;
        let beyond = address.saturating_add(self.kernel.len() as u64 + APART) & !0xf_ffff;
        // Anywhere but at `bootm_addr`, it would leave `bootm` an older image to start.
        let fit_address = match self.fit_address.or(self.bootm_address) {
            Some(fit_address) => fit_address,
            None => (shell.address(&["kernel_comp_addr_r", "kernel_addr_c"])?).unwrap_or(beyond),
        };
        let fit = Fit {
            arch: &self.arch,
            kernel: &self.kernel,
            address,
            device_tree: self.device_tree.as_deref(),
            device_tree_address: shell.address(&["fdt_addr_r"])?,
            initramfs: self.initramfs.as_deref(),
        };
        let image = fit.bytes().or_cannot("pack the kernel")?;
        self.upload.send(shell, &image, fit_address)?;
        if let Some(cmdline) = &self.run_file.cmdline {
            shell.run(&format!("setenv bootargs '{cmdline}'"))?;
        }
        Ok(fit_address)
    }

    fn start(&self, shell: &mut UbootShell<'_, '_>, image: u64) -> Result<()> {
        let image = format!("{image:#x}");
        let command = match (&self.device_tree, &self.initramfs) {
            (Some(_), _) => format!("bootm {image}"),
            (None, Some(_)) => format!("bootm {image} {image} ${{fdtcontroladdr}}"),
            (None, None) => format!("bootm {image} - ${{fdtcontroladdr}}"),
        };
        shell.start(&command)?;
        match &*shell.expect(r"Starting kernel|graph-status=(?<status>\d)")? {
            "" => Ok(()),
            _ => Err(ConsoleFailure::new("U-Boot refused the image")),
        }
    }
}

fn parse_address(text: &str) -> Result<u64> {
    let digits = text.to_ascii_lowercase().replace('_', "");
    let address = digits
        .strip_prefix("0x")
        .map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
    address.or_cannot(format_args!("read the load address `{text}`"))
}
