//! What a task asks of the scheduler.

/// A task's share of the CPU and the length of its turns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Params {
    /// Decides how much it runs.
    pub nice: Nice,
    /// Decides how soon it runs: under EEVDF a shorter slice has an earlier deadline.
    pub slice: Slice,
}

/// A nice value, from -20 (the largest share) to 19.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Nice(i8);

/// Linux's weights: each step is worth about 10% of the CPU against one other task.
const WEIGHTS: [u32; 40] = [
    88761, 71755, 56483, 46273, 36291, 29154, 23254, 18705, 14949, 11916, 9548, 7620, 6100, 4904,
    3906, 3121, 2501, 1991, 1586, 1277, 1024, 820, 655, 526, 423, 335, 272, 215, 172, 137, 110, 87,
    70, 56, 45, 36, 29, 23, 18, 15,
];

impl Nice {
    /// `None` outside -20 to 19.
    pub fn new(nice: i64) -> Option<Self> {
        (-20..=19).contains(&nice).then_some(Self(nice as i8))
    }

    /// The number itself.
    pub fn get(self) -> i64 {
        self.0.into()
    }

    /// Tasks share a CPU in proportion to this. Nice 0 weighs 1024.
    pub const fn weight(self) -> u32 {
        WEIGHTS[(self.0 + 20) as usize]
    }

    pub(crate) const BASE_WEIGHT: u32 = Self(0).weight();
}

/// The CPU time of one turn: 1 ms by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice(u64);

impl Slice {
    /// 0.1 ms. Below it, switching would cost more than the turn.
    pub const MIN: Self = Self(100_000);
    /// 100 ms.
    pub const MAX: Self = Self(100_000_000);

    /// `None` outside [`MIN`](Self::MIN) to [`MAX`](Self::MAX).
    pub fn from_nanos(nanos: u64) -> Option<Self> {
        (Self::MIN.0..=Self::MAX.0)
            .contains(&nanos)
            .then_some(Self(nanos))
    }

    /// Its length.
    pub const fn nanos(self) -> u64 {
        self.0
    }
}

impl Default for Slice {
    fn default() -> Self {
        Self(1_000_000)
    }
}
