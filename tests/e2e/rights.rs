//! Nobody gains a right or reads a secret through a task. Users have tokens of their own, and the
//! operator is installed from its manifests, with their admission policy.

mod everyday;
mod fixtures;
mod leaks;
mod names;
mod policy;
mod pools;
mod receipts;
mod runs;
mod secrecy;
mod site;
mod steering;
mod tls;
mod triggers;
