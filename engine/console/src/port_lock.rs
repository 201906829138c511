//! Lets the sessions of one machine take turns at a network port.

use crate::event_loop::EventLoop;
use crate::failure::{OrCannot, Result};
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::{Duration, Instant};

const RETRY: Duration = Duration::from_millis(50);

/// Waits for the lock. It is an abstract socket's name, which needs no file and ends with the process.
pub(crate) fn take(port: &str, events: &mut EventLoop<'_>) -> Result<OwnedFd> {
    loop {
        let name = SocketAddr::from_abstract_name(format!("graph-console-port-{port}"));
        match name.and_then(|name| UnixDatagram::bind_addr(&name)) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => {}
            lock => return Ok(lock.or_cannot(format_args!("lock port {port}"))?.into()),
        }
        events.wait(Some(Instant::now() + RETRY), &[])?;
    }
}
