//! Runs Cargo so that its result equals a clean build's.
