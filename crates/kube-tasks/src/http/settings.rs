//! What a client for pods gives each of its requests.

use std::time::Duration;

use super::Port;
use super::direct::Direct;
use super::headers::Headers;
use super::proxy::Proxy;

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
pub(super) const DEFAULT_MAX_RESPONSE_BYTES: usize = 1024 * 1024;

pub(super) struct Settings {
    pub(super) route: Route,
    pub(super) port: Port,
    pub(super) timeout: Duration,
    pub(super) headers: Headers,
}

pub(super) enum Route {
    Direct(Direct),
    Proxy(Proxy),
}
