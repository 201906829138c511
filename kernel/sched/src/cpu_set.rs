//! Sets of CPUs.

/// A set of CPUs: bit `n` stands for CPU `n`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuSet(pub u64);

impl CpuSet {
    /// Every CPU.
    pub const ALL: Self = Self(u64::MAX);
    /// The most CPUs that a set can tell apart.
    pub const CAPACITY: usize = u64::BITS as usize;

    /// Whether `cpu` is in the set.
    pub fn contains(self, cpu: usize) -> bool {
        self.0 >> cpu & 1 == 1
    }

    /// The members among the first `cpus` CPUs.
    pub fn below(self, cpus: usize) -> impl Iterator<Item = usize> {
        (0..cpus).filter(move |&cpu| self.contains(cpu))
    }
}
