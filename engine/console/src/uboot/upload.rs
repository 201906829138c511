//! Gets an image into a board's memory: by TFTP, or over the serial line.

use super::shell::UbootShell;
use super::tftp::{self, TftpServer};
use super::ymodem;
use crate::failure::{ConsoleFailure, OrCannot, Result};
use crate::ostool::RunFile;
use crate::placeholders::Placeholders;
use crate::port_lock;
use graph_kdl::console::Serial;
use std::fs::Permissions;
use std::io::{self, Write};
use std::net::{IpAddr, UdpSocket};
use std::os::unix::fs::PermissionsExt;

pub(super) struct Upload<'a> {
    run_file: &'a RunFile,
    /// The folder of the lab's TFTP server.
    folder: Option<String>,
    /// This host's address on the board's network.
    host: Option<IpAddr>,
    /// The target itself asks for TFTP. A run file's `[net]` only offers it.
    insists_on_tftp: bool,
}

impl<'a> Upload<'a> {
    pub(super) fn prepare(
        serial: &Serial,
        run_file: &'a RunFile,
        placeholders: Placeholders<'_>,
    ) -> Result<Self> {
        let interface = placeholders.optional(&serial.tftp_interface)?;
        let either = interface.as_ref().or(run_file.net.interface.as_ref());
        Ok(Self {
            run_file,
            folder: (placeholders.optional(&serial.tftp)?).or(run_file.net.tftp_dir.clone()),
            host: either.map(|it| address_of(it)).transpose()?,
            insists_on_tftp: interface.is_some(),
        })
    }

    pub(super) fn send(
        &self,
        shell: &mut UbootShell<'_, '_>,
        image: &[u8],
        address: u64,
    ) -> Result<()> {
        if let Some(folder) = &self.folder {
            self.set_up_network(shell, true)?;
            return through_folder(shell, folder, image, address);
        }
        if let Some(host) = self.host {
            let _turn = port_lock::take(&format!("{host}:{}", tftp::PORT), shell.events)?;
            match UdpSocket::bind((host, tftp::PORT)) {
                Ok(socket) => {
                    self.set_up_network(shell, true)?;
                    let name = unique_name();
                    let _server =
                        TftpServer::start(socket, &name, image).or_cannot("serve TFTP")?;
                    return shell.run(&format!("tftpboot {address:#x} {name}"));
                }
                Err(error) if self.insists_on_tftp => return Err(cannot_serve(host, &error)),
                Err(error) => {
                    let reason = cannot_serve(host, &error);
                    writeln!(
                        shell.events.screen,
                        "{reason}\nThe image goes over the line."
                    )
                    .or_cannot("write the log")?;
                }
            }
        }
        self.set_up_network(shell, false)?;
        over_the_line(shell, image, address)
    }

    fn set_up_network(&self, shell: &mut UbootShell<'_, '_>, is_needed: bool) -> Result<()> {
        let net = &self.run_file.net;
        if net.board_ip.is_none() && is_needed {
            shell.run("setenv autoload no; dhcp")?;
        }
        let host = self.host.map(|host| host.to_string());
        for (name, value) in [
            ("ipaddr", &net.board_ip),
            ("gatewayip", &net.gatewayip),
            ("netmask", &net.netmask),
            ("serverip", &host),
        ] {
            if let Some(value) = value {
                shell.run(&format!("setenv {name} {value}"))?;
            }
        }
        Ok(())
    }
}

/// New each time, so that boards can share a server and none boots an old image.
fn unique_name() -> String {
    format!("graph-{:012x}.fit", fastrand::u64(..1 << 48))
}

fn cannot_serve(host: IpAddr, error: &io::Error) -> ConsoleFailure {
    let cure = match error.kind() {
        io::ErrorKind::PermissionDenied => {
            "allow it with `sysctl net.ipv4.ip_unprivileged_port_start=69`"
        }
        _ => "if a TFTP server runs here, name its folder with `tftp=`",
    };
    let message = format!(
        "cannot serve TFTP at {host}:{}: {error}; {cure}",
        tftp::PORT
    );
    ConsoleFailure::new(message).infrastructure()
}

fn through_folder(
    shell: &mut UbootShell<'_, '_>,
    folder: &str,
    image: &[u8],
    address: u64,
) -> Result<()> {
    let name = unique_name();
    let publish = || {
        let mut file =
            (tempfile::Builder::new().prefix(&name).rand_bytes(0)).tempfile_in(folder)?;
        file.as_file()
            .set_permissions(Permissions::from_mode(0o644))?;
        file.write_all(image).map(|()| file)
    };
    let file = publish().or_cannot(format_args!("put the image in {folder}"))?;
    // A server that is not confined to its folder wants the whole path.
    if !shell.attempt(&format!("tftpboot {address:#x} {name}"))? {
        shell.run(&format!("tftpboot {address:#x} {}", file.path().display()))?;
    }
    Ok(())
}

fn over_the_line(shell: &mut UbootShell<'_, '_>, image: &[u8], address: u64) -> Result<()> {
    shell.start(&format!("loady {address:#x}"))?;
    if shell.expect(r"^C|graph-status=(?<status>\d)")?.is_empty() {
        ymodem::send(shell.events, shell.on, image)?;
        if shell.succeeded()? {
            return Ok(());
        }
    }
    Err(ConsoleFailure::new("U-Boot's `loady` failed"))
}

fn address_of(interface: &str) -> Result<IpAddr> {
    let all = if_addrs::get_if_addrs().or_cannot("list the network interfaces")?;
    let found = (all.iter()).find(|known| known.name == interface && known.ip().is_ipv4());
    found.map(if_addrs::Interface::ip).ok_or_else(|| {
        let message = format!("the network interface {interface} has no IPv4 address");
        ConsoleFailure::new(message).infrastructure()
    })
}
