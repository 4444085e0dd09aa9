//! Statements over ClickHouse's HTTP interface.
//!
//! The server runs only one query of an id at a time, and goes on with it when its client has gone. So what is sent
//! under a table's id comes after all that was, also by a former owner of the sink.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use canal_connector::http_client;
use canal_schema::TableName;
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;

use crate::stable_id::stable_id;
use crate::{Failure, Job, Result};

/// They hold whatever the account's profile says.
const SETTINGS: &str = "default_format=JSONCompactEachRow&async_insert=0&wait_for_async_insert=1&alter_sync=1\
    &mutations_sync=1&replace_running_query=0&max_partitions_per_insert_block=0&data_type_default_nullable=0";
const MAX_ANSWER_BYTES: usize = 16 << 20;
const MAX_ROW_BYTES: usize = 1 << 30;

/// The code of the error that a query of the same id is running.
const STILL_RUNNING: u32 = 216;
/// The codes of the errors that may pass by themselves, or by an administrator's doing.
const PASSING: [&[u32]; 5] = [
    // Logins and privileges.
    &[164, 192, 193, 194, 195, 497, 516],
    // Too much load, too many parts, or too little memory or disk.
    &[159, 201, 202, 203, 241, 243, 252, 439, 473, 692, 745],
    // The network, a shutdown, or a fault of the machine.
    &[3, 32, 209, 210, 236, 394, 425, 499, 1000, 1001],
    // Replicas and their coordination.
    &[225, 242, 244, 285, 286, 319, 517, 999],
    &[STILL_RUNNING],
];
/// The codes of an insert's errors that say that its table or columns are no longer as they were.
const OUTDATED: [u32; 4] = [16, 60, 81, 117];

pub(super) struct Http {
    job: Arc<Job>,
    client: Client,
    url: String,
}

/// What ClickHouse, or a proxy in front of it, has said instead of a result.
struct Exception {
    status: StatusCode,
    code: Option<u32>,
    words: String,
}

impl Exception {
    /// An error can follow a status of 200 and any output.
    fn within(status: StatusCode, output: &[u8]) -> Option<Self> {
        let end = memchr::memmem::find(output, b". DB::")?;
        let start = memchr::memmem::rfind(&output[..end], b"Code: ")?;
        let code = str::from_utf8(&output[start + "Code: ".len()..end]).ok()?.parse().ok()?;
        Some(Self { status, code: Some(code), words: one_line(&output[start..]) })
    }

    fn has_code(&self, codes: &[u32]) -> bool {
        self.code.is_some_and(|code| codes.contains(&code))
    }
}

impl From<Exception> for Failure {
    fn from(exception: Exception) -> Self {
        let is_passing = PASSING.iter().any(|codes| exception.has_code(codes));
        let words = match exception.code {
            Some(_) => exception.words,
            None => format!("it answers {}: {}", exception.status, exception.words),
        };
        match exception.code {
            Some(_) if !is_passing => Self::Refused(words),
            None if exception.status == StatusCode::PAYLOAD_TOO_LARGE => Self::Refused(words),
            _ => Self::Transient(words),
        }
    }
}

fn one_line(text: &[u8]) -> String {
    const MOST_BYTES: usize = 600;
    let start = String::from_utf8_lossy(&text[..text.len().min(MOST_BYTES)]);
    let words = start.split_whitespace().take_while(|word| *word != "__exception__");
    Vec::from_iter(words).join(" ").replace(char::is_control, "\u{fffd}")
}

/// Why an answer that began well cannot be read from `rest` on.
fn unreadable(rest: &[u8]) -> Failure {
    let other =
        || Failure::Transient(format!("its answer is cut off, or is not ClickHouse's: {}", one_line(rest)));
    Exception::within(StatusCode::OK, rest).map_or_else(other, Failure::from)
}

/// An id for a query that need not wait for any other.
pub(super) fn any_id() -> String {
    format!("canal-{:032x}", fastrand::u128(..))
}

impl Http {
    pub(super) async fn new(job: &Arc<Job>) -> Result<Self> {
        // `watched` sets the limit instead.
        const UNLIMITED: Duration = Duration::from_hours(24 * 365);
        let client = http_client::client(&job.target.tls, UNLIMITED).await?;
        let origin = http_client::origin(&job.target.tls, &job.target.address);
        Ok(Self { job: job.clone(), client, url: format!("{origin}/?{SETTINGS}") })
    }

    pub(super) fn user(&self) -> &str {
        if self.job.target.user.is_empty() { "default" } else { &self.job.target.user }
    }

    /// The id of all queries that change `table`.
    pub(super) fn id(&self, table: &TableName) -> String {
        let parts = [&self.job.destination, &self.job.sink, &table.database, &table.table];
        format!("canal-{}", stable_id(&parts.map(String::as_bytes)))
    }

    /// Unless it `is_streamed`, the server holds the answer back until it knows how the query has ended.
    fn request(&self, id: &str, is_streamed: bool, body: Bytes) -> RequestBuilder {
        let url = format!("{}&wait_end_of_query={}&query_id={id}", self.url, u8::from(!is_streamed));
        self.client.post(url).basic_auth(self.user(), Some(self.job.target.password.expose())).body(body)
    }

    /// The answer, of which only the head is read if that tells of no error.
    async fn exchange(request: RequestBuilder) -> Result<Result<Response, Exception>> {
        let response = request.send().await.map_err(http_client::describe)?;
        let (status, code) = (response.status(), response.headers().get("x-clickhouse-exception-code"));
        if status.is_success() && code.is_none() {
            return Ok(Ok(response));
        }
        let code = code.and_then(|it| it.to_str().ok()?.parse().ok());
        let body = http_client::body(response, MAX_ANSWER_BYTES).await?;
        Ok(Err(Exception::within(status, &body).unwrap_or_else(|| Exception {
            status,
            code,
            words: one_line(&body),
        })))
    }

    /// Gives `step` time for as long as the server is working on the query. Asking by its id needs no privilege.
    async fn watched<T>(&self, id: &str, step: impl Future<Output = Result<T>>) -> Result<T> {
        let timeout = self.job.timeout;
        let silence = async {
            loop {
                tokio::time::sleep(timeout).await;
                let twin = Self::exchange(self.request(id, false, "SELECT 1".into()));
                let answer = tokio::time::timeout(timeout, twin).await;
                if !matches!(answer, Ok(Ok(Err(it))) if it.has_code(&[STILL_RUNNING])) {
                    return Failure::Transient(format!("the target has not answered for {timeout:?}"));
                }
            }
        };
        tokio::select! {
            outcome = step => outcome,
            failure = silence => Err(failure),
        }
    }

    /// The whole output, once an earlier query of this id has ended.
    async fn output(&self, id: &str, body: Bytes) -> Result<Result<Vec<u8>, Exception>> {
        let (start, mut pause) = (Instant::now(), Duration::from_millis(5));
        loop {
            let attempt = async {
                match Self::exchange(self.request(id, false, body.clone())).await? {
                    Ok(response) => Ok(Ok(http_client::body(response, MAX_ANSWER_BYTES).await?)),
                    Err(exception) => Ok(Err(exception)),
                }
            };
            match self.watched(id, attempt).await? {
                Err(it) if it.has_code(&[STILL_RUNNING]) && start.elapsed() < self.job.timeout => {}
                other => return Ok(other),
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    }

    /// Runs a statement that changes `table`.
    pub(super) async fn run(&self, table: &TableName, sql: String) -> Result {
        tracing::info!("at the target: {sql}");
        canal_common::failpoint("before_target_ddl");
        let output = self.output(&self.id(table), sql.into()).await??;
        canal_common::failpoint("after_target_ddl");
        Exception::within(StatusCode::OK, &output).map_or(Ok(()), |it| Err(it.into()))
    }

    /// `request` is the statement and its data.
    pub(super) async fn insert(&self, table: &TableName, request: Vec<u8>) -> Result {
        match self.output(&self.id(table), request.into()).await? {
            Ok(output) if output.is_empty() => Ok(()),
            Ok(output) => Err(unreadable(&output)),
            Err(it) if it.has_code(&OUTDATED) => {
                Err(Failure::Transient(format!("somebody has changed the target's {table}: {}", it.words)))
            }
            Err(exception) => Err(exception.into()),
        }
    }

    /// A few rows, each as a tuple. Numbers of 64 bits may come as strings.
    pub(super) async fn select<T: DeserializeOwned>(&self, id: &str, sql: String) -> Result<Vec<T>> {
        let output = self.output(id, sql.into()).await??;
        let rows = serde_json::Deserializer::from_slice(&output).into_iter().collect::<Result<_, _>>();
        rows.map_err(|_| unreadable(&output))
    }

    pub(super) async fn select_one<T: DeserializeOwned>(&self, id: &str, sql: String) -> Result<T> {
        self.select(id, sql).await?.pop().ok_or_else(|| unreadable(b""))
    }

    /// Hands the output of `sql` to `take` as it comes. That takes one row off it, or else returns false.
    pub(super) async fn stream(
        &self,
        sql: String,
        mut take: impl FnMut(&mut &[u8]) -> bool + Send,
    ) -> Result {
        let (id, mut pending) = (any_id(), Vec::new());
        let mut response = self.watched(&id, Self::exchange(self.request(&id, true, sql.into()))).await??;
        loop {
            let next =
                async { response.chunk().await.map_err(|it| Failure::from(http_client::describe(it))) };
            match self.watched(&id, next).await {
                Ok(Some(chunk)) if pending.len() < MAX_ROW_BYTES => pending.extend_from_slice(&chunk),
                Ok(None) if pending.is_empty() => return Ok(()),
                Ok(_) => return Err(unreadable(&pending)),
                Err(failure) => {
                    return Err(Exception::within(StatusCode::OK, &pending).map_or(failure, Failure::from));
                }
            }
            let mut rest = &pending[..];
            while take(&mut rest) {}
            let taken = pending.len() - rest.len();
            pending.drain(..taken);
        }
    }
}
