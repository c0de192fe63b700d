//! The programs `podtask-operator` and `kubectl-task`. Their flags and resources are stable; this
//! crate is no library to depend on.

mod kubectl;
mod podtask;

#[doc(hidden)]
pub use kubectl::main as kubectl_task;
#[doc(hidden)]
pub use podtask::main as podtask_operator;
