use std::error::Error as StdError;
use std::fmt::{self, Display};
use std::io;

pub(crate) use kube_tasks_core::planner::ErrorClass as Kind;
/// What handlers return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A handler's failure, and what the engine may conclude from it.
///
/// | Made by | Means | A repeatable command | Any other |
/// |---|---|---|---|
/// | [`terminal`](Self::terminal) | It failed, and would again | fails | fails |
/// | [`transient`](Self::transient) | It failed, perhaps half-way | is retried | fails |
/// | [`retryable`](Self::retryable) | It failed, and a repeat is harmless | is retried | is retried |
/// | [`unknown`](Self::unknown) | It may have worked, or may still run | is retried | waits for a person |
///
/// `?` converts any [`std::error::Error`], and errs on the safe side. A refusal by the API server
/// or by a pod's HTTP server is terminal or transient by its status code. A request that
/// `PodHttp` never sent is transient, and so is the `io::Error` of a refused connection. All else
/// is unknown. It never yields `retryable`, because it cannot see what the handler did before.
///
/// A timeout of `PodHttp`, of I/O or of tokio is also marked as [`timed_out`](Self::timed_out).
///
/// That conversion keeps it from being a `std::error::Error` itself. `?` still turns it into a
/// `Box<dyn Error>`; for anyhow, use `.map_err(anyhow::Error::msg)`.
///
/// The text appears in status and events, so keep secrets out of it.
///
/// ```
/// use kube_tasks::{Error, Result};
///
/// fn threads(text: &str) -> Result<u8> {
///     text.parse().map_err(|error| Error::terminal(error).context("args.threads"))
/// }
/// assert_eq!(threads("x").unwrap_err().to_string(), "args.threads: invalid digit found in string");
/// ```
#[derive(Clone, Debug)]
pub struct Error {
    pub(crate) kind: Kind,
    /// The caller gave up waiting, so the work is likely to be running.
    pub(crate) timed_out: bool,
    message: String,
}

impl Error {
    fn new(kind: Kind, message: impl Display) -> Self {
        Self { kind, timed_out: false, message: message.to_string() }
    }

    /// The work failed, and trying again cannot help.
    pub fn terminal(message: impl Display) -> Self {
        Self::new(Kind::Terminal, message)
    }

    /// The work failed and is not running. It is tried again only if it is repeatable.
    pub fn transient(message: impl Display) -> Self {
        Self::new(Kind::Transient, message)
    }

    /// The work failed and is not running, and trying again is safe, repeatable or not.
    pub fn retryable(message: impl Display) -> Self {
        Self::new(Kind::Retryable, message)
    }

    /// The work may have happened, or may still be running.
    pub fn unknown(message: impl Display) -> Self {
        Self::new(Kind::Unknown, message)
    }

    /// Says that the handler gave up waiting, and that its work is likely to be running still. The
    /// pod then keeps its slot for `timeouts.grace`. After that a terminal error fails it, and any
    /// other counts as [`unknown`](Self::unknown).
    ///
    /// ```
    /// let error = kube_tasks::Error::terminal("no answer within a minute").timed_out();
    /// ```
    #[must_use]
    pub fn timed_out(self) -> Self {
        let kind = if self.kind == Kind::Terminal { Kind::Terminal } else { Kind::Unknown };
        Self { kind, timed_out: true, ..self }
    }

    /// Puts what was being done in front of the text.
    #[must_use]
    pub fn context(self, doing: impl Display) -> Self {
        Self { message: format!("{doing}: {}", self.message), ..self }
    }

    /// The error of a call that came before any effect, so that a repeat is safe. A terminal one
    /// stays so.
    ///
    /// ```
    /// # fn example() -> kube_tasks::Result<()> {
    /// let token = std::fs::read("/etc/db/token").map_err(kube_tasks::Error::before_effect)?;
    /// # Ok(()) }
    /// ```
    pub fn before_effect(error: impl Into<Self>) -> Self {
        let error = error.into();
        match error.kind {
            Kind::Terminal => error,
            _ => Self { kind: Kind::Retryable, ..error },
        }
    }

    fn of_status(code: u16, message: impl Display) -> Self {
        match code {
            408 | 409 | 425 | 429 => Self::transient(message),
            300..500 => Self::terminal(message),
            // A gateway gave up, which says nothing about the server behind it.
            502 => Self::unknown(message),
            504 => Self::unknown(message).timed_out(),
            _ => Self::transient(message),
        }
    }

    fn of_kube(error: &kube::Error) -> Self {
        match error {
            // A write can time out inside the API server and still be applied.
            kube::Error::Api(status) if status.code >= 500 => Self::unknown(&status.message),
            kube::Error::Api(status) => Self::of_status(status.code, &status.message),
            error => Self::unknown(with_causes(error)),
        }
    }

    #[cfg(feature = "http")]
    fn of_http(error: &crate::http::Error) -> Self {
        match error.status() {
            Some(status) => Self::of_status(status.as_u16(), error),
            None if error.kind() == crate::http::ErrorKind::Invalid => Self::terminal(error),
            None if !error.may_have_arrived() => Self::transient(error),
            None if error.kind() == crate::http::ErrorKind::Timeout => {
                Self::unknown(error).timed_out()
            }
            None => Self::unknown(error),
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: StdError + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        let error: &(dyn StdError + 'static) = &error;
        #[cfg(feature = "http")]
        if let Some(error) = error.downcast_ref() {
            return Self::of_http(error);
        }
        match error.downcast_ref().map(io::Error::kind) {
            Some(io::ErrorKind::ConnectionRefused) => return Self::transient(error),
            Some(io::ErrorKind::TimedOut) => return Self::unknown(error).timed_out(),
            _ if error.is::<tokio::time::error::Elapsed>() => {
                return Self::unknown(error).timed_out();
            }
            _ => {}
        }
        match (error.downcast_ref(), error.downcast_ref()) {
            (Some(error), _) | (_, Some(crate::StoreError::Api(error))) => Self::of_kube(error),
            (_, Some(crate::StoreError::Conflict)) => Self::transient(error),
            (_, Some(crate::StoreError::TimedOut)) | (None, None) => {
                Self::unknown(with_causes(error))
            }
            (_, Some(_)) => Self::terminal(with_causes(error)),
        }
    }
}

impl From<Error> for Box<dyn StdError + Send + Sync> {
    fn from(error: Error) -> Self {
        error.message.into()
    }
}

impl From<Error> for Box<dyn StdError> {
    fn from(error: Error) -> Self {
        error.message.into()
    }
}

fn with_causes(error: &dyn StdError) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conversion_never_makes_a_repeat_safe() {
        let api = |code| {
            Error::from(kube::Error::Api(
                kube::core::Status::failure("no", "").with_code(code).boxed(),
            ))
        };
        let kinds = [403, 409, 500].map(|code| api(code).kind);
        assert_eq!(kinds, [Kind::Terminal, Kind::Transient, Kind::Unknown]);
        assert_eq!(api(403).to_string(), "no");
        let io = |kind| Error::from(io::Error::from(kind)).kind;
        assert_eq!(io(io::ErrorKind::ConnectionReset), Kind::Unknown);
        assert_eq!(io(io::ErrorKind::ConnectionRefused), Kind::Transient);
    }

    #[test]
    fn any_error_before_an_effect_is_retried_unless_it_is_terminal() {
        assert_eq!(Error::before_effect(io::Error::other("cut")).kind, Kind::Retryable);
        assert_eq!(Error::before_effect(Error::terminal("no")).kind, Kind::Terminal);
    }
}
