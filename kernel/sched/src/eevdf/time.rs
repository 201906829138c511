//! Virtual time: nanoseconds of CPU, scaled by the weight of nice 0 over the task's own.

use core::cmp::Ordering;

/// A point in virtual time. It wraps around, so two points compare by the shorter way between
/// them. That is a total order on one run queue, whose points lie within minutes of each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct VirtualTime(pub(super) u64);

impl VirtualTime {
    pub(super) fn plus(self, span: i128) -> Self {
        Self(self.0.wrapping_add(span as u64))
    }

    pub(super) fn since(self, other: Self) -> i128 {
        (self.0.wrapping_sub(other.0) as i64).into()
    }
}

impl Default for VirtualTime {
    /// 10 ms short of wrapping, so that every boot and every test crosses that point.
    fn default() -> Self {
        Self(0).plus(-10_000_000)
    }
}

impl Ord for VirtualTime {
    fn cmp(&self, other: &Self) -> Ordering {
        self.since(*other).cmp(&0)
    }
}

impl PartialOrd for VirtualTime {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The weighted average of the tasks' virtual runtimes: exactly `floor + remainder / weight`.
///
/// Nothing is ever rounded away, so the task that is furthest behind is always eligible.
#[derive(Default)]
pub(super) struct Average {
    pub(super) floor: VirtualTime,
    pub(super) weight: i128,
    remainder: i128,
}

impl Average {
    pub(super) fn add(&mut self, vruntime: VirtualTime, weight: i128) {
        self.weight += weight;
        self.shift(weight * vruntime.since(self.floor));
    }

    pub(super) fn remove(&mut self, vruntime: VirtualTime, weight: i128) {
        self.add(vruntime, -weight);
    }

    /// Accounts for a change in one member's virtual runtime, times that member's weight.
    pub(super) fn shift(&mut self, weighted_span: i128) {
        self.remainder += weighted_span;
        if let Some(whole) = self.remainder.checked_div_euclid(self.weight) {
            self.floor = self.floor.plus(whole);
            self.remainder -= whole * self.weight;
        }
    }
}
