//! Confined processes and job slots.
