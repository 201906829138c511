//! Guests under QEMU: their command lines, firmware and networks.

mod guest;
mod network;
mod uefi;

pub(crate) use guest::Guest;
pub(crate) use network::Network;
