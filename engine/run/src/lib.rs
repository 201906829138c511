//! The runner: keys, the scheduler and the event stream.
