//! Records that are written by compare-and-swap.

mod annotation;
#[cfg(test)]
pub(crate) mod golden;
mod ledger;

pub use annotation::{AnnotationStore, StoreError};
pub use ledger::{AnnotationLedger, LedgerStore, Saved, StoredLedger, TaskObject};

/// Tells apart processes and writes. Not for secrets.
pub(crate) fn nonce() -> String {
    use std::hash::{BuildHasher, RandomState};
    format!("{:016x}", RandomState::new().hash_one(std::process::id()))
}
