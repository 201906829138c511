//! Boards as named resources: leases, pools and ranking.
