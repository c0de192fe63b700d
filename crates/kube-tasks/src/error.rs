//! How a handler fails, and what the engine may conclude from that. [`Error`] has the rules.
//!
//! ```
//! use kube_tasks::{Error, Result};
//!
//! fn threads(text: &str) -> Result<u8> {
//!     text.parse().map_err(|error| Error::terminal(error).context("args.threads"))
//! }
//! assert_eq!(threads("x").unwrap_err().to_string(), "args.threads: invalid digit found in string");
//! ```

use std::fmt::{self, Display};
use std::io;
use std::sync::Arc;

use crate::store::StoreError;

pub use kube_tasks_core::ErrorKind;

type Cause<'a> = &'a (dyn std::error::Error + 'static);

/// What handlers return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A handler's failure, and what the engine may conclude from it.
///
/// | Made by | Means | A repeatable command | Any other |
/// |---|---|---|---|
/// | [`terminal`](Self::terminal) | It failed, and would again | fails | fails |
/// | [`possible_effect`](Self::possible_effect) | It failed, and may have had an effect | is retried | fails |
/// | [`no_effect`](Self::no_effect) | It failed, and has left no effect | is retried | is retried |
/// | [`unknown`](Self::unknown) | It may have worked, or may still run | is retried | waits for a person |
///
/// `?` converts any [`std::error::Error`], and keeps its whole chain of causes in the text. The
/// first cause that it knows decides the [kind](Self::kind):
///
/// - One that you have [classified](crate::Controller::classify).
/// - A refusal by the API server or by a pod's HTTP server is terminal or a possible effect, by its status
///   code, unless an error of your own wraps it.
/// - A refused connection is a possible effect, however it is wrapped. So is a request that `PodHttp` never
///   sent.
/// - A timeout of `PodHttp`, of I/O or of tokio is unknown and [`timed_out`](Self::timed_out).
///
/// All else is unknown. By itself `?` never yields `no_effect`, because it cannot see what the
/// handler did before.
///
/// That conversion keeps this type from being a `std::error::Error` itself. [`StdError`] is one,
/// and [`from_dyn`](Self::from_dyn) converts from anyhow.
///
/// The text appears in status and events, so keep secrets out of it.
#[derive(Clone, Debug)]
pub struct Error {
    pub(crate) kind: ErrorKind,
    /// The caller gave up waiting, so the work is likely to be running.
    pub(crate) timed_out: bool,
    /// It comes of a pod that cannot be reached because it is not there.
    pub(crate) lacks_pod: bool,
    pub(crate) is_of_cluster: bool,
    message: String,
}

impl Error {
    fn new(kind: ErrorKind, message: impl Display) -> Self {
        let message = message.to_string();
        Self { kind, timed_out: false, lacks_pod: false, is_of_cluster: false, message }
    }

    pub(crate) fn for_lack_of_pod(self) -> Self {
        Self { lacks_pod: true, ..self }
    }

    /// The work failed, and trying again cannot help.
    pub fn terminal(message: impl Display) -> Self {
        Self::new(ErrorKind::Terminal, message)
    }

    /// The work failed and is not running, but may have had an effect. It is tried again only if it is
    /// repeatable.
    pub fn possible_effect(message: impl Display) -> Self {
        Self::new(ErrorKind::PossibleEffect, message)
    }

    /// The work failed and has left no effect, so it is tried again, repeatable or not.
    pub fn no_effect(message: impl Display) -> Self {
        Self::new(ErrorKind::NoEffect, message)
    }

    /// The work may have happened, or may still be running.
    pub fn unknown(message: impl Display) -> Self {
        Self::new(ErrorKind::Unknown, message)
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
        let kind =
            if self.kind == ErrorKind::Terminal { ErrorKind::Terminal } else { ErrorKind::Unknown };
        Self { kind, timed_out: true, ..self }
    }

    /// In [`validate`](crate::Command::validate): the fault is in the cluster as it is now, and not in
    /// the spec. So it fails no task that is not yet due.
    #[must_use]
    pub fn once_due(self) -> Self {
        Self { is_of_cluster: true, ..self }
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
            ErrorKind::Terminal => error,
            _ => Self { kind: ErrorKind::NoEffect, ..error },
        }
    }

    /// What it says about the work.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The same text under another kind. Unlike the constructors, which see only the first line of
    /// a chain of causes, this keeps all of it.
    ///
    /// ```
    /// use kube_tasks::error::ErrorKind;
    /// use kube_tasks::Error;
    ///
    /// let parsed = "x".parse::<u8>().map_err(|e| Error::from(e).with_kind(ErrorKind::Terminal));
    /// ```
    #[must_use]
    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Converts an error of anyhow or eyre, or a boxed one, as `?` converts any other.
    ///
    /// ```
    /// # fn ping() -> anyhow::Result<()> { Ok(()) }
    /// # fn example() -> kube_tasks::Result<()> {
    /// ping().map_err(kube_tasks::Error::from_dyn)?;
    /// # Ok(()) }
    /// ```
    pub fn from_dyn(error: impl AsRef<dyn std::error::Error + Send + Sync>) -> Self {
        Self::of_chain(error.as_ref())
    }

    fn of_chain(error: Cause<'_>) -> Self {
        let classified = CLASSIFIERS.try_with(|Classifiers(all)| {
            chain(error).find_map(|cause| all.iter().find_map(|classify| classify(cause)))
        });
        let (mut texts, mut known) = (Vec::new(), None);
        for cause in chain(error) {
            known = Self::of_known(cause);
            // A wrapper may stand for much more than the one request that was answered.
            if !texts.is_empty() && !cause.is::<StdError>() && !chain(cause).any(is_refusal) {
                known = known.map(|error| error.with_kind(ErrorKind::Unknown));
            }
            if known.is_some() {
                break;
            }
            texts.push(cause.to_string());
        }
        texts.extend(known.as_ref().map(Self::to_string));
        let error = Self { message: join(texts.into_iter()), ..known.unwrap_or(Self::unknown("")) };
        classified.ok().flatten().into_iter().fold(error, Self::with_kind)
    }

    fn of_known(cause: Cause<'_>) -> Option<Self> {
        let text = || join(chain(cause).map(ToString::to_string));
        #[cfg(feature = "http")]
        if let Some(error) = cause.downcast_ref() {
            return Some(Self::of_http(error));
        }
        let timed_out = cause.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::TimedOut);
        Some(match (cause.downcast_ref(), cause.downcast_ref(), cause.downcast_ref()) {
            (Some(StdError(error)), ..) => error.clone(),
            (_, Some(_), _) if chain(cause).any(is_refusal) => Self::possible_effect(text()),
            (_, Some(error), _) | (.., Some(StoreError::Api(error))) => Self::of_kube(error),
            (.., Some(StoreError::Conflict)) => Self::possible_effect(cause),
            (.., Some(StoreError::TimedOut)) => Self::unknown(text()),
            (.., Some(_)) => Self::terminal(text()),
            _ if is_refusal(cause) => Self::possible_effect(text()),
            _ if timed_out || cause.is::<tokio::time::error::Elapsed>() => {
                Self::unknown(text()).timed_out()
            }
            _ => return None,
        })
    }

    fn of_status(code: u16, message: impl Display) -> Self {
        match code {
            408 | 409 | 425 | 429 => Self::possible_effect(message),
            300..500 => Self::terminal(message),
            // A gateway gave up, which says nothing about the server behind it.
            502 => Self::unknown(message),
            504 => Self::unknown(message).timed_out(),
            _ => Self::possible_effect(message),
        }
    }

    /// Even a refused connection is unknown here, since kube may have sent the request before.
    pub(crate) fn of_kube(error: &kube::Error) -> Self {
        match error {
            // A write can time out inside the API server and still be applied.
            kube::Error::Api(status) if status.code >= 500 => Self::unknown(&status.message),
            kube::Error::Api(status) => Self::of_status(status.code, &status.message),
            error => Self::unknown(join(chain(error).map(ToString::to_string))),
        }
    }

    #[cfg(feature = "http")]
    fn of_http(error: &crate::http::Error) -> Self {
        match error.status() {
            Some(status) => Self::of_status(status.as_u16(), error),
            None if error.kind() == crate::http::ErrorKind::Invalid => Self::terminal(error),
            None if !error.may_have_arrived() => {
                use crate::http::ErrorKind::{NoAddress, NoPort, Proxy};
                let lacks_pod = matches!(error.kind(), NoAddress | NoPort | Proxy);
                Self { lacks_pod, ..Self::possible_effect(error) }
            }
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

impl<E: std::error::Error + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        Self::of_chain(&error)
    }
}

impl From<Error> for Box<dyn std::error::Error + Send + Sync> {
    fn from(error: Error) -> Self {
        Box::new(StdError(error))
    }
}

impl From<Error> for Box<dyn std::error::Error> {
    fn from(error: Error) -> Self {
        Box::new(StdError(error))
    }
}

/// An [`Error`] as a [`std::error::Error`], for kube's `Controller::run`, thiserror and anyhow. `?`
/// converts both ways, and keeps the kind. It also converts from `kube::Error`.
///
/// ```
/// use kube_tasks::error::{ErrorKind, StdError};
/// use kube_tasks::Error;
///
/// fn reconcile() -> Result<(), StdError> {
///     Err(Error::possible_effect("the primary is busy"))?
/// }
/// assert_eq!(Error::from(reconcile().unwrap_err()).kind(), ErrorKind::PossibleEffect);
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StdError(Error);

impl StdError {
    /// A part of the engine died. All progress is stored, so a restart carries on.
    pub(crate) fn crashed(cause: impl Display) -> Self {
        Self(Error::unknown(cause).context("the engine failed"))
    }
}

impl From<kube::Error> for StdError {
    fn from(error: kube::Error) -> Self {
        Self(error.into())
    }
}

impl From<StoreError> for StdError {
    fn from(error: StoreError) -> Self {
        Self(error.into())
    }
}

impl From<Error> for StdError {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

type Classifier = dyn Fn(Cause<'_>) -> Option<ErrorKind> + Send + Sync;

/// What an author has said about the errors of their own libraries.
#[derive(Clone, Default)]
pub(crate) struct Classifiers(Vec<Arc<Classifier>>);

tokio::task_local! {
    // `?` takes no argument, and an error that is not `Send` cannot be kept for later.
    static CLASSIFIERS: Classifiers;
}

impl Classifiers {
    pub fn push<E: std::error::Error + 'static>(
        &mut self,
        classify: impl Fn(&E) -> Option<ErrorKind> + Send + Sync + 'static,
    ) {
        self.0.push(Arc::new(move |cause| classify(cause.downcast_ref()?)));
    }

    /// Has every `?` in `handler` ask these.
    pub fn scope<F: Future>(&self, handler: F) -> impl Future<Output = F::Output> + use<F> {
        CLASSIFIERS.scope(self.clone(), handler)
    }
}

/// The error and its causes. An `io::Error` leaves the one that it wraps out of its own.
pub(crate) fn chain(error: Cause<'_>) -> impl Iterator<Item = Cause<'_>> {
    std::iter::successors(Some(error), |&cause| {
        match cause.downcast_ref().and_then(io::Error::get_ref) {
            Some(wrapped) => Some(wrapped),
            None => cause.source(),
        }
    })
}

fn is_refusal(cause: Cause<'_>) -> bool {
    cause.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::ConnectionRefused)
}

/// Many errors quote their cause already.
fn join(texts: impl Iterator<Item = String>) -> String {
    let add = |text: String, cause: String| {
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    };
    texts.reduce(add).unwrap_or_default()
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
        assert_eq!(kinds, [ErrorKind::Terminal, ErrorKind::PossibleEffect, ErrorKind::Unknown]);
        assert_eq!(api(403).to_string(), "no");
        let gone = kube::Error::Api(kube::core::Status::failure("no", "").with_code(404).boxed());
        assert_eq!(Error::from(Driver(io::Error::other(gone))).kind, ErrorKind::Unknown);
        let io = |kind| Error::from(io::Error::from(kind)).kind;
        assert_eq!(io(io::ErrorKind::ConnectionReset), ErrorKind::Unknown);
        assert_eq!(io(io::ErrorKind::ConnectionRefused), ErrorKind::PossibleEffect);
    }

    #[derive(Debug, thiserror::Error)]
    #[error("db error")]
    struct Driver(#[source] io::Error);

    #[test]
    fn a_cause_decides_the_kind_however_it_is_wrapped() {
        let refused = || Driver(io::Error::new(io::ErrorKind::ConnectionRefused, "no listener"));
        let by_anyhow = Error::from_dyn(anyhow::Error::new(refused()).context("promote"));
        let by_io = Error::from(io::Error::other(refused()));
        let by_kube = Error::from(kube::Error::Service(refused().into()));
        for error in [refused().into(), by_anyhow.clone(), by_io, by_kube] {
            assert_eq!(error.kind(), ErrorKind::PossibleEffect, "{error}");
            assert!(error.to_string().ends_with("db error: no listener"), "{error}");
        }
        assert_eq!(by_anyhow.to_string(), "promote: db error: no listener");
        let slow = Error::from(Driver(io::ErrorKind::TimedOut.into()));
        assert_eq!((slow.kind(), slow.timed_out), (ErrorKind::Unknown, true));
        let through_anyhow = anyhow::Error::new(StdError::from(Error::no_effect("busy")));
        assert_eq!(Error::from_dyn(through_anyhow).kind(), ErrorKind::NoEffect);
    }

    #[tokio::test]
    async fn a_classifier_decides_only_within_its_scope_and_only_what_it_answers() {
        let mut classifiers = Classifiers::default();
        classifiers
            .push(|Driver(cause)| (cause.to_string() == "syntax").then_some(ErrorKind::Terminal));
        let convert = |text| Error::from(Driver(io::Error::other(text)));
        let [known, other] = classifiers.scope(async { ["syntax", "cut"].map(convert) }).await;
        assert_eq!(
            (known.kind(), known.to_string()),
            (ErrorKind::Terminal, "db error: syntax".into())
        );
        assert_eq!([other.kind(), convert("syntax").kind()], [ErrorKind::Unknown; 2]);
    }

    #[test]
    fn any_error_before_an_effect_is_retried_unless_it_is_terminal() {
        assert_eq!(Error::before_effect(io::Error::other("cut")).kind, ErrorKind::NoEffect);
        assert_eq!(Error::before_effect(Error::terminal("no")).kind, ErrorKind::Terminal);
    }
}
