use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

/// Until when, by our own clock, a coordinator is sure to keep a session. Its clones are the same.
#[derive(Clone)]
pub struct Lease(watch::Sender<Option<Instant>>);

impl Default for Lease {
    /// One that does not hold yet.
    fn default() -> Self {
        Self(watch::Sender::new(Some(Instant::now())))
    }
}

fn holds(end: &Option<Instant>) -> bool {
    end.is_some_and(|end| Instant::now() < end)
}

impl Lease {
    /// One that has ended stays so.
    pub fn extend(&self, until: Instant) {
        self.0.send_modify(|end| *end = end.map(|_| until));
    }

    pub fn end(&self) {
        self.0.send_replace(None);
    }

    pub fn holds(&self) -> bool {
        holds(&self.0.borrow())
    }

    pub fn has_ended(&self) -> bool {
        self.0.borrow().is_none()
    }

    /// Waits until it holds. `false` means that it has ended.
    pub async fn secured(&self) -> bool {
        self.0.subscribe().wait_for(|end| end.is_none() || holds(end)).await.is_ok_and(|end| end.is_some())
    }

    /// Waits until it no longer holds, if only for a while.
    pub async fn lapsed(&self) {
        loop {
            let Some(end) = Some(*self.0.borrow()).filter(holds).flatten() else { return };
            let _ = timeout_at(end, self.ended()).await;
        }
    }

    pub async fn ended(&self) {
        // The channel cannot close while `self` holds its sender.
        let _ = self.0.subscribe().wait_for(Option::is_none).await;
    }
}
