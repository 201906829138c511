//! Stands in for the tracer on an architecture whose system calls and registers it does not know.

use crate::{CommandEnding, Observer, Tid};
use std::io;

pub enum Tracer {}

pub struct Unpin;

impl Unpin {
    pub fn now(&self) {}
}

impl Tracer {
    pub fn new(_: &std::path::Path) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// # Safety
    ///
    /// There is no value to call it on.
    pub unsafe fn start(&mut self, _: &mut dyn FnMut()) -> io::Result<Tid> {
        match *self {}
    }

    pub fn unpin(&self) -> Unpin {
        match *self {}
    }

    pub fn follow<O: Observer>(&mut self, _: Tid, _: &mut O) -> CommandEnding {
        match *self {}
    }
}
