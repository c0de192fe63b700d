//! The Jobs library against the real Job, TTL and garbage-collection controllers.

mod applying;
mod batch;
mod crashes;
mod limits;
mod ownership;
mod restore;
mod results;
mod scene;
mod standalone;

pub use scene::running_pod;
