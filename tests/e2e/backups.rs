//! Backups and queries: roles by asking, durable commands, and output that can be trusted.

mod durable;
mod etcd;
mod output;
mod queries;
mod roles;
mod site;
