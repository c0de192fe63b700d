//! The Valkey example, as a process with its own rights, against real servers.

mod backup;
mod kubelet;
mod member;
mod node_drain;
mod roll;
mod scene;
mod shards;
mod writers;
