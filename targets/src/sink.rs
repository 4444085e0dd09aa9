//! A database or a store as a sink.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use canal_common::Waits;
use canal_connector::Result;
use canal_connector::sink::{BatchView, Encoder, Parcel, Sink, Writer};
use canal_model::target::Revision;
use futures::future::BoxFuture;

use crate::connection::Connection;
use crate::encoder::{Content, Memo, TargetEncoder, Work};
use crate::kinds::with_contents;
use crate::orders::OrderWriter;
use crate::session::Session;
use crate::state::State;
use crate::store::worker::start;
use crate::write::Worker;
use crate::{Failure, Job};

pub struct TargetSink {
    job: Arc<Job>,
    waits: Waits,
    memo: Arc<Memo>,
    /// What the target knows this run of the sink by.
    owner: String,
    /// That of its last session.
    epoch: AtomicU64,
    singled_out: Arc<AtomicUsize>,
}

impl TargetSink {
    /// `waits` is told when the target takes long.
    pub fn new(job: Job, waits: Waits) -> Self {
        let (memo, epoch, singled_out) = Default::default();
        Self {
            job: Arc::new(job),
            waits,
            memo,
            owner: format!("{:032x}", fastrand::u128(..)),
            epoch,
            singled_out,
        }
    }

    async fn writer(&self) -> crate::Result<OrderWriter> {
        if !self.job.is_sql() {
            return with_contents!(self.job.target, start(&self.job, &self.waits))?;
        }
        let opened = Session::open(&self.job, &self.owner, self.epoch.load(Relaxed)).await;
        let (session, held) = opened.map_err(|failure| match failure {
            // Such as a privilege that is yet to be granted.
            Failure::Refused(cause) => Failure::Transient(format!(
                "cannot keep the sink's state in `{}` at the target: {cause}; `canal check` lists the privileges that it needs",
                self.job.target.state_database
            )),
            other => other,
        })?;
        self.epoch.store(session.epoch, Relaxed);
        let mut worker = Worker::new(session, self.waits.clone(), self.singled_out.clone());
        Ok(OrderWriter::spawn(held, async move |mut inbox| {
            let Err(failure) = worker.run(&mut inbox.orders).await;
            inbox.fail(failure);
            worker.session.connection.close().await;
        }))
    }
}

impl Sink for TargetSink {
    fn open(&self) -> BoxFuture<'_, Result<Option<Box<dyn Writer>>>> {
        Box::pin(async { Ok(Some(Box::new(self.writer().await?) as _)) })
    }

    fn encoder(&self, batch: BatchView<'_>) -> canal_model::Result<Option<Box<dyn Encoder>>> {
        let ends_at_each = self.singled_out.load(Relaxed) > 0;
        Ok(Some(Box::new(TargetEncoder::new(&self.job, &self.memo, batch, ends_at_each))))
    }

    fn must_read_again(&self) -> bool {
        self.job.store_state.take_lost_node()
    }

    fn ends_repeats(&self, parcel: &Parcel) -> bool {
        let Content::Statement(ddl) = &parcel.payload::<Arc<Work>>().content else { return false };
        !self.job.is_sql() && !ddl.revisions.iter().all(|it| matches!(it, Revision::Create(_)))
    }
}

/// Has the sink pass over the change that it has stopped at, once it goes on. Gives the refusal, if there is one.
pub async fn skip_refused(job: Job) -> Result<Option<String>> {
    if !job.is_sql() {
        return Ok(job.store_state.skip_refused());
    }
    let job = Arc::new(job);
    let mut connection = Connection::open(&job).await?;
    let state = State::new(&job, connection.dialect());
    let refusal = state.refusals(&mut connection, "refused").await?.pop();
    if let Some((epoch, ..)) = &refusal {
        connection.run(&state.mark_refusal(*epoch, "to skip")).await?;
    }
    connection.close().await;
    Ok(refusal.map(|(.., message)| message))
}
