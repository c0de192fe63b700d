//! Runs that an ordinary reconciler asks for, and the work that is made for them.

mod keys;
mod owners;
pub mod reconciler;
mod roll;
mod scale_in;
