//! Durable records: your own in an [`AnnotationStore`], and a task's ledger in a [`LedgerStore`].
//!
//! ```
//! use k8s_openapi::api::core::v1::Pod;
//! use kube_tasks::store::AnnotationStore;
//! use kube_tasks::{Attempt, Result};
//!
//! #[derive(Default, serde::Serialize, serde::Deserialize)]
//! struct Snapshots {
//!     taken: Vec<String>,
//! }
//!
//! static SNAPSHOTS: AnnotationStore<Snapshots> = AnnotationStore::new("example.com/snapshots");
//!
//! async fn note_snapshot(pod: Pod, attempt: Attempt) -> Result<()> {
//!     SNAPSHOTS
//!         .update(&attempt.api::<Pod>(), &pod.metadata, |record| {
//!             let mut record = record.unwrap_or_default();
//!             if !record.taken.iter().any(|key| key == attempt.key()) {
//!                 record.taken.push(attempt.key().to_owned());
//!             }
//!             record
//!         })
//!         .await?;
//!     Ok(())
//! }
//! ```

mod annotation;
#[cfg(test)]
pub(crate) mod golden;
mod ledger;

pub use annotation::{AnnotationStore, StoreError};
pub use ledger::{AnnotationLedger, LedgerStore, Saved, StoredLedger, TaskObject};
