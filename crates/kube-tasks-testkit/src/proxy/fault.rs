use std::fmt;

use futures::future::BoxFuture;

#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    Pass,
    Refuse(u16),
    Cut,
    LoseReply,
}

/// What a [`Proxy`](crate::Proxy) does with one request.
///
/// Hooks run on the testkit's runtime. A request goes on even if a hook kills its client.
///
/// ```no_run
/// # async fn example(proxy: &kube_tasks_testkit::Proxy, operator: std::sync::Arc<kube_tasks_testkit::Process>) -> kube_tasks_testkit::Result<()> {
/// use kube_tasks_testkit::Fault;
///
/// // The eviction is applied, and the operator dies before it learns of that.
/// proxy.intercept(move |request| {
///     if request.subresource.as_deref() != Some("eviction") {
///         return Fault::pass();
///     }
///     let operator = operator.clone();
///     Fault::lose_reply().after(async move { drop(operator.kill()) })
/// });
/// # Ok(()) }
/// ```
#[must_use]
pub struct Fault {
    pub(super) action: Action,
    pub(super) before: Option<BoxFuture<'static, ()>>,
    pub(super) after: Option<BoxFuture<'static, ()>>,
}

impl Fault {
    /// Forwards the request and returns the reply.
    pub fn pass() -> Self {
        Self::new(Action::Pass)
    }

    /// Answers with a `Status` of this code, such as 409, 429 or 500, without forwarding.
    /// A code that HTTP does not allow becomes 500.
    pub fn refuse(code: u16) -> Self {
        Self::new(Action::Refuse(code))
    }

    /// Closes the connection without forwarding.
    pub fn cut() -> Self {
        Self::new(Action::Cut)
    }

    /// Forwards the request, then closes the connection in place of the reply.
    pub fn lose_reply() -> Self {
        Self::new(Action::LoseReply)
    }

    /// Awaits `hook` before the request is forwarded, refused or cut.
    pub fn before(mut self, hook: impl Future<Output = ()> + Send + 'static) -> Self {
        self.before = Some(Box::pin(hook));
        self
    }

    /// Awaits `hook` once the outcome is settled, and before the client learns of it.
    pub fn after(mut self, hook: impl Future<Output = ()> + Send + 'static) -> Self {
        self.after = Some(Box::pin(hook));
        self
    }

    fn new(action: Action) -> Self {
        Self { action, before: None, after: None }
    }
}

impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fault").field("action", &self.action).finish_non_exhaustive()
    }
}
