use fastrand::Rng;
use sched::PolicyKind::{Eevdf, Fifo, RoundRobin};
use sched::{Nice, Params, PolicyKind, Slice};

pub(crate) const MS: u64 = 1_000_000;
pub(crate) const MIXED: [PolicyKind; 4] = [Eevdf, Fifo, RoundRobin, Eevdf];

pub(crate) fn seeds(count: u64) -> impl Iterator<Item = Rng> {
    (0..count).map(Rng::with_seed)
}

pub(crate) fn params(nice: i64, slice: u64) -> Params {
    Params {
        nice: Nice::new(nice).unwrap(),
        slice: Slice::from_nanos(slice).unwrap(),
    }
}

/// Any nice value, and slices of every magnitude.
pub(crate) fn random_params(rng: &mut Rng) -> Params {
    let longest = Slice::MAX.nanos() >> rng.u32(..10);
    params(rng.i64(-20..=19), rng.u64(Slice::MIN.nanos()..=longest))
}
