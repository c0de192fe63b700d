//! The schedule controller, in process and behind the fault proxy.

mod crashes;
mod policies;
mod routine;
