//! Loads a kernel into a board through U-Boot, and starts it.

mod fit;
mod shell;
mod ymodem;

use crate::failure::{Context, Failure, Result};
use crate::fill::Fill;
use crate::image::Image;
use crate::ostool::Config;
use crate::program::Program;
use crate::rig::Rig;
use fit::Fit;
use graph_kdl::console::Serial;
use shell::Shell;
use std::fs::{self, Permissions};
use std::io::Write;
use std::net::IpAddr;
use std::os::unix::fs::PermissionsExt;

/// A kernel for a board, with every file read and every setting checked.
pub(crate) struct Load<'a> {
    config: &'a Config,
    kernel: Vec<u8>,
    arch: String,
    address: Option<u64>,
    /// Where the packed image goes.
    staged: Option<u64>,
    device_tree: Option<Vec<u8>>,
    /// The folder of a TFTP server. Without one, the image goes over the line.
    tftp: Option<String>,
    /// This host's address on the board's network.
    server: Option<IpAddr>,
}

impl<'a> Load<'a> {
    pub(crate) fn prepare(
        serial: &Serial,
        config: &'a Config,
        fill: Fill<'_>,
    ) -> Result<Option<Self>> {
        let Some(path) = fill.optional(&serial.kernel)? else {
            return match config.first_of(&[
                "dtb_file",
                "kernel_load_addr",
                "fit_load_addr",
                "uboot_cmd",
                "net",
            ]) {
                Some(key) => Err(Failure::new(format!(
                    "the run file's `{key}` is for loading a kernel; add `kernel=` to `serial`"
                ))),
                None => Ok(None),
            };
        };
        let image = Image::read(&path)?;
        let arch = (serial.arch.as_deref().or(image.arch)).ok_or_else(|| {
            Failure::new(format!(
                "{path} does not tell its architecture; add `arch=` to `serial`"
            ))
        })?;
        let address = fill
            .optional(&serial.address)?
            .or(config.kernel_load_addr.clone());
        let device_tree = (config.dtb_file.as_ref())
            .map(|path| fs::read(path).or_cannot(format_args!("read the device tree {path}")));
        let interface = config.net.interface.as_deref();
        Ok(Some(Self {
            config,
            arch: arch.to_owned(),
            kernel: image.bytes,
            address: address.as_deref().map(parse_address).transpose()?,
            staged: config
                .fit_load_addr
                .as_deref()
                .map(parse_address)
                .transpose()?,
            device_tree: device_tree.transpose()?,
            tftp: fill.optional(&serial.tftp)?.or(config.net.tftp_dir.clone()),
            server: interface.map(address_of).transpose()?,
        }))
    }

    /// Gives the position in the console's output where the kernel's own begins.
    pub(crate) fn boot(
        &self,
        rig: &mut Rig<'_>,
        on: usize,
        reset: Option<Program>,
    ) -> Result<usize> {
        let during = |what: &'static str| {
            move |failure| Failure::new(format!("{failure}\n  while {what}")).on(on)
        };
        let mut shell =
            Shell::reach(rig, on, reset).map_err(during("waiting for U-Boot to answer Ctrl-C"))?;
        let staged = self
            .load(&mut shell)
            .map_err(during("loading the kernel through U-Boot"))?;
        self.start(&mut shell, staged)
            .map_err(during("starting the kernel from U-Boot"))?;
        Ok(shell.cursor)
    }

    /// Gives the address of the image, which `bootm` unpacks from there.
    fn load(&self, shell: &mut Shell<'_, '_>) -> Result<u64> {
        for command in &self.config.uboot_cmd {
            shell.run(command)?;
        }
        let address = match self.address {
            Some(address) => address,
            None => (shell.address(&["kernel_addr_r", "loadaddr"])?).ok_or_else(|| {
                Failure::new("U-Boot has no kernel_addr_r; add `address=` to `serial`")
            })?,
        };
        const APART: u64 = 32 << 20;
        let beyond = address.saturating_add(self.kernel.len() as u64 + APART) & !0xf_ffff;
        let staged = match self.staged {
            Some(staged) => staged,
            None => shell.address(&["kernel_comp_addr_r"])?.unwrap_or(beyond),
        };
        let fit = Fit {
            arch: &self.arch,
            kernel: &self.kernel,
            address,
            device_tree: self.device_tree.as_deref(),
            device_tree_address: shell.address(&["fdt_addr_r"])?,
        };
        let image = fit.bytes().or_cannot("pack the kernel")?;
        self.join_network(shell)?;
        match &self.tftp {
            Some(folder) => by_tftp(shell, folder, &image, staged)?,
            None => by_line(shell, &image, staged)?,
        }
        Ok(staged)
    }

    fn join_network(&self, shell: &mut Shell<'_, '_>) -> Result<()> {
        let net = &self.config.net;
        if net.board_ip.is_none() && self.tftp.is_some() {
            shell.run("setenv autoload no; dhcp")?;
        }
        let server = self.server.map(|server| server.to_string());
        for (name, value) in [
            ("ipaddr", &net.board_ip),
            ("gatewayip", &net.gatewayip),
            ("netmask", &net.netmask),
            ("serverip", &server),
        ] {
            if let Some(value) = value {
                shell.run(&format!("setenv {name} {value}"))?;
            }
        }
        Ok(())
    }

    fn start(&self, shell: &mut Shell<'_, '_>, staged: u64) -> Result<()> {
        let own_tree = if self.device_tree.is_some() {
            ""
        } else {
            " - ${fdtcontroladdr}"
        };
        shell.start(&format!("bootm {staged:#x}{own_tree}"))?;
        match shell
            .expect(r"Starting kernel|graph-status=(?<status>\d)")?
            .as_str()
        {
            "" => Ok(()),
            _ => Err(Failure::new("U-Boot refused the image")),
        }
    }
}

/// The file's name is new each time, so boards can share a server and none boots an old image.
fn by_tftp(shell: &mut Shell<'_, '_>, folder: &str, image: &[u8], staged: u64) -> Result<()> {
    let publish = || {
        let mut file = tempfile::Builder::new()
            .prefix("graph-")
            .suffix(".fit")
            .tempfile_in(folder)?;
        file.as_file()
            .set_permissions(Permissions::from_mode(0o644))?;
        file.write_all(image).map(|()| file)
    };
    let file = publish().or_cannot(format_args!("put the image in {folder}"))?;
    let name = file.path().file_name().unwrap_or_default();
    // A server that is not confined to its folder wants the whole path.
    if !shell.attempt(&format!("tftpboot {staged:#x} {}", name.display()))? {
        shell.run(&format!("tftpboot {staged:#x} {}", file.path().display()))?;
    }
    Ok(())
}

fn by_line(shell: &mut Shell<'_, '_>, image: &[u8], staged: u64) -> Result<()> {
    shell.start(&format!("loady {staged:#x}"))?;
    if shell.expect(r"^C|graph-status=(?<status>\d)")?.is_empty() {
        ymodem::send(shell.rig, shell.on, image)?;
        if shell.outcome()? {
            return Ok(());
        }
    }
    Err(Failure::new("U-Boot's `loady` failed"))
}

fn parse_address(text: &str) -> Result<u64> {
    let digits = text.to_ascii_lowercase().replace('_', "");
    let address = digits
        .strip_prefix("0x")
        .map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
    address.or_cannot(format_args!("read the load address `{text}`"))
}

fn address_of(interface: &str) -> Result<IpAddr> {
    let all = if_addrs::get_if_addrs().or_cannot("list the network interfaces")?;
    let found = all
        .iter()
        .find(|known| known.name == interface && known.ip().is_ipv4());
    found.map(if_addrs::Interface::ip).ok_or_else(|| {
        Failure::new(format!(
            "the network interface {interface} has no IPv4 address"
        ))
    })
}
