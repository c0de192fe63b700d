//! The Scylla example, under its own manifests' RBAC.

mod faults;
mod node;
mod program;
mod real_node;
mod ring;
mod scene;
