//! The schedule controller, in process and behind the fault proxy.

mod crashes;
mod neighbours;
mod policies;
mod routine;
mod watching;
