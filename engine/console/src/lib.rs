//! Scripts over QEMU, a PTY or a serial line.
