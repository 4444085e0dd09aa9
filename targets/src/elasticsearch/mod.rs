//! Elasticsearch and OpenSearch: an index for each table (`tables`), or for the rows of a SELECT (`documents`).
//!
//! An entry's body is the document, and its id is `_id` with any routing behind it.

mod bulk;
mod client;
mod dates;
pub(crate) mod documents;
mod index;
mod mapping;
mod scroll;
mod tables;
mod values;

use std::sync::Arc;

use canal_model::Address;
use reqwest::{Method, StatusCode};
use serde_json::Value;

use self::client::Client;
use self::index::{Index, split_id};
use crate::store::{Part, Store, Visit};
use crate::{Failure, Job, Result};

pub(crate) struct Elasticsearch {
    job: Arc<Job>,
    client: Client,
    product: String,
    has_unsigned_long: bool,
}

/// The product that `GET /` has given this `version` of, and whether it has the type `unsigned_long`.
fn product(version: &Value) -> Result<(String, bool)> {
    let number = version["number"].as_str().unwrap_or_default();
    let mut parts = number.split('.').map(str::parse::<u32>);
    let (Some(Ok(major)), Some(Ok(minor))) = (parts.next(), parts.next()) else {
        return Err(Failure::Transient(
            "it is neither Elasticsearch nor OpenSearch; check the URL".to_owned(),
        ));
    };
    if version["distribution"] == "opensearch" {
        return Ok((format!("OpenSearch {number:.20}"), (major, minor) >= (2, 8)));
    }
    if major < 7 {
        return Err(Failure::Transient(format!(
            "it is Elasticsearch {number:.20}; upgrade it to 7 or later"
        )));
    }
    let is_whole = version["build_flavor"].as_str().is_some_and(|flavor| flavor != "oss");
    Ok((format!("Elasticsearch {number:.20}"), is_whole && (major, minor) >= (7, 10)))
}

impl Elasticsearch {
    async fn open_node(job: &Arc<Job>, node: &Address) -> Result<Self> {
        let client = Client::new(job, node).await?;
        let answer = client.call(Method::GET, &[], "", Value::Null).await?;
        let (product, has_unsigned_long) = match answer.status {
            // The account has no privilege of the cluster, and needs none.
            StatusCode::FORBIDDEN if answer.error()["type"] == "security_exception" => {
                ("Elasticsearch or OpenSearch, whose version the account may not see".to_owned(), false)
            }
            _ => product(&answer.parsed::<Value>()?["version"])?,
        };
        Ok(Self { job: job.clone(), client, product, has_unsigned_long })
    }

    /// Removes the sink's documents from `index`.
    async fn empty(&self, index: Index) -> Result {
        let index = Arc::new(index);
        let mut scroll = self.client.scroll(&index.name, index.query.clone(), false).await?;
        while let Some(page) = scroll.next_page().await? {
            let mut part = Part::new(&index);
            page.ids().filter(|id| id.starts_with(&index.prefix)).for_each(|id| part.removed.push(id, &[]));
            self.client.write(&[part], self.job.timeout).await?;
        }
        Ok(())
    }
}

impl Store for Elasticsearch {
    type Place = Index;

    const GATHERED_BYTES: usize = 8 << 20;
    /// A search sees nothing before the next refresh anyway, and a busy row is indexed less often.
    const PACE: std::time::Duration = std::time::Duration::from_millis(100);

    async fn open(job: &Arc<Job>) -> Result<Self> {
        let (others, mut causes) = (&job.target.other_nodes, String::new());
        if others.is_empty() {
            return Self::open_node(job, &job.target.address).await;
        }
        let turn = job.timeout / (others.len() as u32 + 2);
        for node in [&job.target.address].into_iter().chain(others) {
            match tokio::time::timeout(turn, Self::open_node(job, node)).await {
                Ok(Ok(store)) => return Ok(store),
                Ok(Err(failure)) => causes += &format!(" [{node}: {failure}]"),
                Err(_) => causes += &format!(" [{node}: it has not answered for {turn:?}]"),
            }
        }
        Err(Failure::Transient(format!("no node serves:{causes}")))
    }

    fn product(&self) -> String {
        self.product.clone()
    }

    async fn write(&mut self, parts: &[Part<Index>]) -> Result {
        self.client.write(parts, self.job.timeout).await
    }

    async fn scan(&mut self, places: &[Arc<Index>], visit: Visit<'_>) -> Result {
        let Some(index) = places.first() else { return Ok(()) };
        let mut scroll = self.client.scroll(&index.name, index.query.clone(), true).await?;
        while let Some(page) = scroll.next_page().await? {
            let own = page.iter().filter(|(id, _)| places.iter().any(|place| id.starts_with(&place.prefix)));
            // An alias may give all documents a routing.
            own.for_each(|(id, body)| visit(if index.is_routed { id } else { split_id(id).0 }, body));
        }
        Ok(())
    }
}
