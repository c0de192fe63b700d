//! Access to the API server.

pub mod find;
pub mod kinds;
pub mod left_out;
pub mod liveness;
pub mod outputs;
pub mod session;
pub mod watch_stream;
