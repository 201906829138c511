//! `graph` as its users meet it: files, a command, and what it prints and leaves behind.

mod cargo;
mod affected;
mod console;
mod interrupts;
mod outputs;
mod project;
mod random_builds;
mod settings;
mod spine;
mod stale;
