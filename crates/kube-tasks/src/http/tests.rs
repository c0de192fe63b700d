//! The client against servers on loopback.

mod api_server;
mod direct;
mod proxy;
mod secrets;
mod server;
mod tls;
mod urls;

use super::{Error, ErrorKind};

#[track_caller]
fn assert_unsent<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind) -> String {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.may_have_arrived()), (kind, false), "{error}");
    error.to_string()
}

#[track_caller]
fn assert_sent<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind) -> String {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.may_have_arrived()), (kind, true), "{error}");
    error.to_string()
}

#[allow(deprecated, reason = "loopback needs no post-quantum key exchange")]
fn install_provider() {
    // Another test may have been first.
    let _ = rustls::crypto::ring::default_provider().install_default();
}
