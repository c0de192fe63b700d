//! The programs `podtask-operator` and `kubectl-task`. Their flags and resources are stable; this
//! crate is no library to depend on.

mod podtask;

#[doc(hidden)]
pub use podtask::main as podtask_operator;
