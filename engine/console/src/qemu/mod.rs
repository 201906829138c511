//! Guests under QEMU: their command lines, firmware and networks.

mod gdb;
mod guest;
mod network;
mod uefi;

pub(crate) use gdb::halt_for_gdb;
pub(crate) use guest::Guest;
pub(crate) use network::Network;
