use std::sync::Mutex;

use tokio::time::Instant;

use super::lock::lock;

/// Until when this process is surely the leader.
#[derive(Debug)]
pub(crate) struct LeaderDeadline(pub Mutex<Instant>);

impl LeaderDeadline {
    pub fn holds(&self) -> bool {
        Instant::now() < self.end()
    }

    pub fn end(&self) -> Instant {
        *lock(&self.0)
    }

    /// A deadline that has passed is never extended, since requests may have been refused.
    pub fn set_end(&self, end: Instant) {
        let mut current = lock(&self.0);
        if Instant::now() < *current {
            *current = end;
        }
    }
}
