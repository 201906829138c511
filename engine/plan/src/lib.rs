//! The planner: declarations to targets and their sources.
