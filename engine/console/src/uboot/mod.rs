//! Boards under U-Boot.

mod fit;
mod loader;
mod shell;
mod tftp;
mod upload;
mod ymodem;

pub(crate) use loader::KernelLoader;
