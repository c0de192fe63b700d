//! The PostgreSQL example, as a process with its own rights, against real servers.

mod backup;
mod kubelet;
mod refusals;
mod roll;
mod scene;
