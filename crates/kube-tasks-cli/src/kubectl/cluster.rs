//! Access to the API server.

mod credentials;
pub mod find;
pub mod following;
pub mod kinds;
mod kubeconfig;
pub mod left_out;
pub mod liveness;
pub mod outputs;
pub mod pools;
mod proxy;
pub mod session;
mod watch_stream;
