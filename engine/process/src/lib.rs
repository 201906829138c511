//! Confined processes and job slots.

mod family;

pub use family::kill_descendants;
