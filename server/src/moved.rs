use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::Notify;

/// Tells an instance that there is something to save.
#[derive(Default)]
pub(crate) struct Moved {
    notify: Notify,
    is_urgent: AtomicBool,
}

impl Moved {
    pub(crate) fn notify_one(&self) {
        self.is_urgent.store(true, Ordering::SeqCst);
        self.notify.notify_one();
    }

    /// A cursor has passed only filtered traffic, so nothing would repeat if it were not saved.
    pub(crate) fn drift(&self) {
        self.notify.notify_one();
    }

    pub(crate) async fn notified(&self) {
        self.notify.notified().await;
    }

    /// Whether there has been more than drift since the last call.
    pub(crate) fn take_urgency(&self) -> bool {
        self.is_urgent.swap(false, Ordering::SeqCst)
    }
}
