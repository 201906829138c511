//! Cables between guests and ports on the host, such that sessions never collide.

use super::guest::Guest;
use crate::event_loop::EventLoop;
use crate::failure::{ConsoleFailure, OrCannot, Result};
use crate::placeholders::RecordedValues;
use crate::{port_lock, program};
use graph_kdl::console::Qemu;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use std::collections::{BTreeSet, HashMap};
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

#[derive(Default)]
pub(crate) struct Network {
    /// The end of each link that its second guest has yet to take.
    unconnected_ends: HashMap<String, UnixStream>,
    /// Sockets that keep ports for this session.
    claims: Vec<OwnedFd>,
    cards: u8,
}

impl Network {
    /// Sessions that name the same port take turns.
    pub(crate) fn claim(&mut self, ports: BTreeSet<u16>, events: &mut EventLoop<'_>) -> Result<()> {
        for port in ports {
            let claim = port_lock::take(&port.to_string(), events).map_err(|failure| {
                let cause = format!("{failure} while another guest had port {port}");
                ConsoleFailure::new(cause + "; `forward` picks a free one")
            })?;
            self.claims.push(claim);
        }
        Ok(())
    }

    /// The guest's command with its network cards. The ports on the host are added to `values`.
    pub(crate) fn connect(
        &mut self,
        qemu: &Qemu,
        guest: &Guest,
        values: &mut RecordedValues,
    ) -> Result<Command> {
        let mut command = guest.command();
        if let Some(link) = &qemu.link {
            let end = self.end_of(link).or_cannot("link the guests")?;
            let end = program::pass_fd(&mut command, end.into());
            self.card(&mut command, &format!("socket,fd={end}"));
        }
        if !qemu.forwards.is_empty() {
            let mut backend = "user".to_owned();
            for (name, inside) in &qemu.forwards {
                let outside = self.free_port().or_cannot("find a free port")?;
                backend += &format!(",hostfwd=tcp:127.0.0.1:{outside}-:{inside}");
                values.insert(name.clone(), outside.to_string());
            }
            self.card(&mut command, &backend);
        }
        Ok(command)
    }

    fn card(&mut self, command: &mut Command, backend: &str) {
        self.cards = self.cards.wrapping_add(1);
        let number = self.cards;
        let device = format!(
            "virtio-net-pci,romfile=,netdev=graph-net{number},mac=52:54:00:67:72:{number:02x}"
        );
        command.args([
            "-netdev",
            &format!("{backend},id=graph-net{number}"),
            "-device",
            &device,
        ]);
    }

    fn end_of(&mut self, link: &str) -> io::Result<UnixStream> {
        if let Some(end) = self.unconnected_ends.remove(link) {
            return Ok(end);
        }
        let (end, other) = UnixStream::pair()?;
        self.unconnected_ends.insert(link.to_owned(), other);
        Ok(end)
    }

    /// The socket stays bound and never listens: QEMU can then take the port, and nobody who asks
    /// for a free one is given it.
    fn free_port(&mut self) -> io::Result<u16> {
        let socket = rustix::net::socket_with(
            AddressFamily::INET,
            SocketType::STREAM,
            SocketFlags::CLOEXEC,
            None,
        )?;
        rustix::net::sockopt::set_socket_reuseaddr(&socket, true)?;
        rustix::net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0))?;
        let address = SocketAddrV4::try_from(rustix::net::getsockname(&socket)?)?;
        self.claims.push(socket);
        Ok(address.port())
    }
}
