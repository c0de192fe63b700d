//! Nobody gains a right or reads a secret through a task. Users have tokens of their own, and the
//! operator is installed from its manifests, with their admission policy.

mod names;
mod policy;
mod runs;
mod secrecy;
mod site;
mod steering;
mod tls;
