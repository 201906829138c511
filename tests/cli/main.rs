//! `graph` as its users meet it: files, a command, and what it prints and leaves behind.

mod affected;
mod cache;
mod cargo;
mod commands;
mod console;
mod depfiles;
mod errors;
mod examples;
mod interrupts;
mod outputs;
mod project;
mod query;
mod random_builds;
mod redirections;
mod remote;
mod reports;
mod resources;
mod screen;
mod screen_live;
mod settings;
mod spine;
mod stale;
mod symlinks;
mod trust;
mod under_make;
mod watch;
