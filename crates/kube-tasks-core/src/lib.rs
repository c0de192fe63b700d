//! The client-free half of kube-tasks.

pub mod conditions;
pub mod text;
