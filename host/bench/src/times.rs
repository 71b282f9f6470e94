//! Collects timings.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

/// Nanoseconds, one entry for each decision.
#[derive(Clone, Default)]
pub struct Times(Arc<Mutex<Vec<f64>>>);

impl Times {
    pub fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(start.elapsed().as_nanos() as f64);
        result
    }

    pub fn percentile(&self, share: f64) -> f64 {
        let mut times = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        times.sort_by(f64::total_cmp);
        times[(times.len() as f64 * share) as usize]
    }

    pub fn mean(&self) -> f64 {
        let times = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        times.iter().sum::<f64>() / times.len() as f64
    }

    pub fn median(&self) -> f64 {
        self.percentile(0.5)
    }
}
