//! Reading a pod, and naming pods by their labels.
//!
//! ```
//! # fn example(pod: &k8s_openapi::api::core::v1::Pod) -> kube_tasks::Result<()> {
//! let connection = std::net::TcpStream::connect(kube_tasks::pods::pod_address(pod, "sql")?)?;
//! # Ok(()) }
//! ```

pub use crate::address::pod_address;
pub use crate::task::selected_pods::SelectedPods;
pub use crate::task::target::is_ready;
