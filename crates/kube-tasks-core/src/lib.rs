//! The client-free half of kube-tasks.
