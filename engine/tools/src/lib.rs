//! Finds programs and what they cannot work without.
