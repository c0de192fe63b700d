//! A Cassandra datacenter whose pods are served by stand-ins for the Management API.
//!
//! Each node has a loopback address of its own, which takes Linux or aliases for `127.0.0.0/8`.

mod api;
mod database;
mod datacenter;
mod jobs;
mod node;
pub mod objects;
mod request;
mod server;
mod tls;

pub use datacenter::{Datacenter, Layout};
pub use node::Node;
pub use request::Request;
pub use tls::Authority;
