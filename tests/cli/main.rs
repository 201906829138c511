//! `graph` as its users meet it: files, a command, and what it prints and leaves behind.

mod cargo;
mod console;
mod project;
mod spine;
