//! Nothing waits for what waits for it, and one task's trouble stops no other.

mod passing;
mod prerequisites;
mod repairs;
mod stragglers;
