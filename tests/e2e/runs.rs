//! Runs that an ordinary reconciler asks for, and the work that is made for them.

mod keys;
pub mod owners;
pub mod reconciler;
pub mod roll;
mod scale_in;
