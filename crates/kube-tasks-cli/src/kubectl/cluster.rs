//! Access to the API server.

mod credentials;
pub mod find;
pub mod kinds;
mod kubeconfig;
pub mod left_out;
pub mod liveness;
pub mod outputs;
mod proxy;
pub mod session;
pub mod watch_stream;
