//! The scheduler through its public interface.

mod common;
mod lag;
mod locks;
mod machine;
mod many_cpus;
mod model;
mod one_cpu;
