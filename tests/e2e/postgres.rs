//! The PostgreSQL example, as a process with its own rights, against real servers.

mod backup;
mod kubelet;
mod node_drain;
mod refusals;
mod roll;
mod scene;
