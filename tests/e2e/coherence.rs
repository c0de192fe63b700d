//! The Coherence example, under the rights of its own manifests.

mod foreign_crd;
mod lifecycle;
mod ready_action;
mod scene;
mod updates;
