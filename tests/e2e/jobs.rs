//! The Jobs library against the real Job, TTL and garbage-collection controllers.

mod applying;
mod batch;
mod courier;
mod crashes;
mod finished;
mod limits;
mod ownership;
mod restore;
mod results;
pub mod scene;
mod standalone;

pub use batch::{Batch, BatchSpec, Hooks};
pub use scene::running_pod;
