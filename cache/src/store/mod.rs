//! The results of actions, shared by all checkouts.
