//! The Coherence example, under the rights of its own manifests.

mod lifecycle;
mod ready_action;
mod scene;
mod updates;
