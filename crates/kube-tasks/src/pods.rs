//! Pods.

pub use crate::address::pod_address;
pub use crate::task::selected_pods::SelectedPods;
pub use crate::task::target::is_ready;
