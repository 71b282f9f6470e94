//! Tells every thread and request that the server is stopping.

use tokio::sync::watch;

/// A flag that is set once, when shutdown begins. That ends streams, waits and background loops.
#[derive(Default)]
pub struct Shutdown(watch::Sender<bool>);

impl Shutdown {
    pub fn begin(&self) {
        self.0.send_replace(true);
    }

    pub fn has_begun(&self) -> bool {
        *self.0.borrow()
    }

    /// Resolves once shutdown has begun.
    pub async fn wait(&self) {
        _ = self.0.subscribe().wait_for(|&has_begun| has_begun).await;
    }
}
