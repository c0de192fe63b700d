//! An HTTP client for pods, made for operations that must not run twice.
//!
//! ```
//! use k8s_openapi::api::core::v1::Pod;
//! use kube_tasks::http::{Error, PodHttp};
//! use serde_json::{Value, json};
//!
//! async fn compact(http: &PodHttp, pod: &Pod, table: &str) -> Result<Value, Error> {
//!     let request = http.post(pod, "/compact").query("table", table).json(&json!({"full": true}));
//!     request.send().await?.error_for_status()?.json()
//! }
//!
//! let http = PodHttp::builder().port("admin").build()?;
//! # Ok::<(), Error>(())
//! ```
//!
//! - A request is sent at most once, and a redirect is returned, not followed. After a failure,
//!   [`Error::may_have_arrived`] says whether the pod could be acting on it.
//! - Every request has a timeout. An answer is read to its end, and kept up to a size limit.
//! - Paths and queries are data. They are encoded, and reach only the pod that was named.
//! - Keys, tokens, header values, queries and request bodies stay out of `Debug` and error text.
//!
//! Requests use HTTP/1.1. They go to the pod's IP, whatever `HTTP_PROXY` says, or
//! [through the API server](PodHttpBuilder::via_api_server). [`UrlHttp`] reaches a server
//! that is not a pod.

mod client;
mod direct;
mod error;
mod headers;
mod port;
mod proxy;
mod request;
mod response;
mod settings;
#[cfg(test)]
mod tests;
mod tls;
mod url;
mod url_client;
mod verifier;

#[doc(no_inline)]
pub use ::http::{HeaderMap, Method, StatusCode};
pub use client::{PodHttp, PodHttpBuilder};
pub use error::{Error, ErrorKind};
pub use port::Port;
pub use request::Request;
pub use response::Response;
pub use tls::Tls;
pub use url_client::UrlHttp;
