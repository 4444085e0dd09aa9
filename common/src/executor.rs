use std::collections::VecDeque;

use tokio::task::JoinSet;

/// Runs jobs side by side and yields their results in the order of submission.
///
/// The first failure cancels the other jobs, and so does dropping the executor.
///
/// ```
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
/// let mut executor = canal_common::Executor::<u32, String>::default();
/// (1..=3).for_each(|n| executor.submit(async move { Ok(n * n) }));
/// assert_eq!(executor.finish().await, Ok(vec![1, 4, 9]));
/// # });
/// ```
#[derive(Debug)]
pub struct Executor<T, E> {
    running: JoinSet<(u64, Result<T, E>)>,
    /// One slot for each job whose result has not been taken. The first belongs to job number `taken`.
    results: VecDeque<Option<T>>,
    taken: u64,
}

impl<T, E> Default for Executor<T, E> {
    fn default() -> Self {
        Self { running: JoinSet::new(), results: VecDeque::new(), taken: 0 }
    }
}

impl<T: Send + 'static, E: Send + 'static> Executor<T, E> {
    /// Starts `job` on the current Tokio runtime. The caller keeps [`Self::len`] within bounds.
    pub fn submit(&mut self, job: impl Future<Output = Result<T, E>> + Send + 'static) {
        let number = self.taken + self.results.len() as u64;
        self.results.push_back(None);
        self.running.spawn(async move { (number, job.await) });
    }

    /// The number of jobs whose results have not been taken.
    pub fn len(&self) -> usize {
        self.results.len()
    }

    /// Whether every result has been taken.
    pub fn is_empty(&self) -> bool {
        self.results.is_empty()
    }

    /// The result of the oldest job, or `None` if there is no job.
    ///
    /// A failure does not wait for its turn, and leaves the executor empty. A job's panic is passed
    /// on. Dropping this future loses no result.
    pub async fn next(&mut self) -> Option<Result<T, E>> {
        while self.results.front()?.is_none() {
            match self.running.join_next().await? {
                Ok((number, Ok(value))) => self.results[(number - self.taken) as usize] = Some(value),
                Ok((_, Err(error))) => {
                    *self = Self::default();
                    return Some(Err(error));
                }
                Err(ended) if ended.is_panic() => std::panic::resume_unwind(ended.into_panic()),
                // The runtime is shutting down. To return would pass for success.
                Err(_) => std::future::pending().await,
            }
        }
        self.taken += 1;
        self.results.pop_front()?.map(Ok)
    }

    /// All results in order, or the first failure.
    pub async fn finish(mut self) -> Result<Vec<T>, E> {
        let mut values = Vec::with_capacity(self.len());
        while let Some(result) = self.next().await {
            values.push(result?);
        }
        Ok(values)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn results_wait_for_their_turn() {
        let mut executor = Executor::<u8, ()>::default();
        let ((release, released), (tell, told)) = (oneshot::channel(), oneshot::channel());
        executor.submit(released.map(|value| value.map_err(drop)));
        executor.submit(async { tell.send(()).map(|()| 2) });
        told.await.unwrap();
        assert_eq!(executor.next().now_or_never(), None);
        release.send(1).unwrap();
        assert_eq!(executor.next().await, Some(Ok(1)));
        executor.submit(async { Ok(3) });
        assert_eq!(executor.finish().await, Ok(vec![2, 3]));
    }

    #[tokio::test]
    async fn a_failure_overtakes_and_cancels_the_rest() {
        let mut executor = Executor::<(), &str>::default();
        let (mut alive, held) = oneshot::channel::<()>();
        executor.submit(held.map(|_| Ok(())));
        executor.submit(async { Err("refused") });
        assert_eq!(executor.next().await, Some(Err("refused")));
        alive.closed().await;
        assert_eq!(executor.next().await, None);
    }
}
