use std::collections::HashMap;

use tokio::sync::watch;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Mode {
    #[default]
    Pass,
    Hold,
    Drop,
}

/// What a test has asked for one proxy's watches. A scope is a resource, or `None` for all.
#[derive(Debug, Default)]
pub(super) struct Orders {
    modes: HashMap<Option<String>, Mode>,
    expiries: HashMap<Option<String>, usize>,
    intercepted: HashMap<Option<String>, usize>,
}

impl Orders {
    pub(super) fn mode(&self, resource: &str) -> Mode {
        scopes(resource).iter().find_map(|scope| self.modes.get(scope)).copied().unwrap_or_default()
    }

    /// Whether the events of any resource are held or dropped.
    pub(super) fn withholds(&self) -> bool {
        self.modes.values().any(|mode| *mode != Mode::Pass)
    }

    /// A watch has expired once this differs from what it was at its start.
    pub(super) fn expiries(&self, resource: &str) -> usize {
        scopes(resource).iter().filter_map(|scope| self.expiries.get(scope)).sum()
    }

    pub(super) fn count_intercepted(&mut self, resource: &str) {
        for scope in scopes(resource) {
            *self.intercepted.entry(scope).or_default() += 1;
        }
    }
}

/// The narrower comes first.
fn scopes(resource: &str) -> [Option<String>; 2] {
    [Some(resource.to_owned()), None]
}

/// Steers the watches through a [`Proxy`](crate::Proxy): all of them, or those of one resource.
///
/// Holding and dropping also apply to watches opened later. Lists are not affected.
///
/// ```no_run
/// # async fn example(proxy: &kube_tasks_testkit::Proxy, namespace: &kube_tasks_testkit::Namespace) -> kube_tasks_testkit::Result<()> {
/// use kube_tasks_testkit::eventually;
///
/// let pods = proxy.watches_of("pods");
/// pods.hold();
/// namespace.pod("db-1").hold_unready().await?;
/// eventually("a held event", || async { (pods.intercepted() > 0).then_some(()) }).await?;
/// // Until here the operator's cache has db-1 as Ready.
/// pods.release();
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Watches {
    pub(super) orders: watch::Sender<Orders>,
    pub(super) scope: Option<String>,
}

impl Watches {
    /// Queues events until [`release`](Self::release), so that caches fall behind.
    pub fn hold(&self) {
        self.set(Mode::Hold);
    }

    /// Discards the events that arrive from now until [`release`](Self::release).
    pub fn drop_events(&self) {
        self.set(Mode::Drop);
    }

    /// Delivers held events in order, and lets new ones pass.
    pub fn release(&self) {
        self.set(Mode::Pass);
    }

    /// Ends the watches that are open now with a 410 error event, and discards what they held.
    pub fn expire(&self) {
        self.orders
            .send_modify(|orders| *orders.expiries.entry(self.scope.clone()).or_default() += 1);
    }

    /// How many events were ever held or dropped, bookmarks aside. Wait on this to know that an
    /// event has reached the proxy.
    pub fn intercepted(&self) -> usize {
        self.orders.borrow().intercepted.get(&self.scope).copied().unwrap_or(0)
    }

    fn set(&self, mode: Mode) {
        self.orders.send_modify(|orders| {
            if self.scope.is_none() {
                orders.modes.clear();
            }
            orders.modes.insert(self.scope.clone(), mode);
        });
    }
}
