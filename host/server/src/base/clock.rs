//! The one place that reads the wall clock.

use std::time::SystemTime;

use billet_engine::Timestamp;

/// The time by the system's clock.
pub fn now() -> Timestamp {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Timestamp::from_unix_ms(since_epoch.as_millis() as i64)
}
