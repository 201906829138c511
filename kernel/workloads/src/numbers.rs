//! Numbers for the reports, without the large code that prints a float.

use core::fmt;

/// Shows a count of thousandths as a decimal.
pub struct Thousandths(pub u64);

impl Thousandths {
    pub fn milliseconds(nanos: u64) -> Self {
        Self(nanos / 1000)
    }

    pub(crate) fn percent(ratio: f64) -> Self {
        Self((ratio * 100_000.0 + 0.5) as u64)
    }
}

impl fmt::Display for Thousandths {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let width = f.width().unwrap_or(0).saturating_sub(".000".len());
        write!(f, "{:width$}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// Shows the median, the 99th percentile and the maximum of some times, by nearest rank.
pub struct Percentiles([u64; 3]);

impl Percentiles {
    /// There must be a sample.
    pub fn of(samples: &mut [u64]) -> Self {
        samples.sort_unstable();
        Self([50, 99, 100].map(|percent| samples[(samples.len() * percent).div_ceil(100) - 1]))
    }
}

impl fmt::Display for Percentiles {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [p50, p99, max] = self.0.map(Thousandths::milliseconds);
        write!(f, "p50={p50} p99={p99} max={max} ms")
    }
}
