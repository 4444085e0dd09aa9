use tokio::sync::watch;

/// A gate that any number of tasks wait on. It starts closed, and its clones are the same gate.
#[derive(Clone, Debug, Default)]
pub struct BooleanMutex(watch::Sender<bool>);

impl BooleanMutex {
    /// Opens the gate, which lets every waiting task through, or closes it.
    pub fn set(&self, is_open: bool) {
        self.0.send_replace(is_open);
    }

    /// Whether the gate is open.
    pub fn is_open(&self) -> bool {
        *self.0.borrow()
    }

    /// Returns once the gate is open.
    pub async fn wait(&self) {
        // The channel cannot close while `self` holds its sender.
        let _ = self.0.subscribe().wait_for(|is_open| *is_open).await;
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn tasks_pass_only_while_it_is_open() {
        let gate = BooleanMutex::default();
        let mut waiting = [gate.wait().boxed(), gate.wait().boxed()];
        assert!(waiting.iter_mut().all(|task| task.now_or_never().is_none()));
        gate.clone().set(true);
        assert!(gate.is_open() && waiting.iter_mut().all(|task| task.now_or_never().is_some()));
        gate.set(false);
        assert!(gate.wait().now_or_never().is_none());
    }
}
