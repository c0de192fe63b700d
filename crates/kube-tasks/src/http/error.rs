use std::error::Error as StdError;

use http::StatusCode;

use crate::error::chain;

/// Why a client could not be built, or a request failed.
///
/// The text is complete, causes included, and is short enough for a status or an event.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    kind: ErrorKind,
    may_have_arrived: bool,
    pub(super) status: Option<StatusCode>,
    message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or a part of the request is unusable. Trying again cannot help.
    Invalid,
    /// The pod has no IP yet, or has ended and given it up.
    NoAddress,
    /// The pod has no TCP port of that name.
    NoPort,
    /// No connection was made, or the TLS handshake failed.
    Connect,
    /// The time ran out.
    Timeout,
    /// The connection broke before the whole answer came.
    Interrupted,
    /// The API server answered in the pod's place: it refused, or lost the pod.
    Proxy,
    /// The pod answered with a status other than 2xx.
    Status,
    /// The body of the answer is over the limit.
    TooLarge,
    /// The body of the answer is not the expected JSON.
    Decode,
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the pod could have received the request.
    ///
    /// `false` is certain: sending again cannot repeat anything. After `true` the operation may
    /// be running, may be done, or may never have begun.
    pub fn may_have_arrived(&self) -> bool {
        self.may_have_arrived
    }

    /// The pod's status code, for [`ErrorKind::Status`].
    ///
    /// A code of the API server's own is only in the text, so that its 404 for a missing pod
    /// cannot pass for the pod's 404 for a missing path.
    pub fn status(&self) -> Option<StatusCode> {
        self.status
    }

    /// The request surely did not reach the pod.
    pub(super) fn unsent(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, may_have_arrived: false, status: None, message: message.into() }
    }

    /// The request reached the pod, or may have.
    pub(super) fn sent(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { may_have_arrived: true, ..Self::unsent(kind, message) }
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::unsent(ErrorKind::Invalid, message)
    }

    pub(super) fn no_address(why: &str) -> Self {
        Self::unsent(ErrorKind::NoAddress, why)
    }

    pub(super) fn interrupted(cause: &(dyn StdError + 'static)) -> Self {
        Self::sent(ErrorKind::Interrupted, format!("the connection broke: {}", root_cause(cause)))
    }

    pub(super) fn context(self, request: &str) -> Self {
        Self { message: format!("{request}: {}", self.message), ..self }
    }
}

/// The outer errors only name layers, such as "client error (Connect)".
pub(super) fn root_cause(error: &(dyn StdError + 'static)) -> String {
    kube_tasks_core::text::cut(&chain(error).last().unwrap_or(error).to_string(), 512)
}
