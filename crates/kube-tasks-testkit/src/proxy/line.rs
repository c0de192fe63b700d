//! How well the clients of a proxy can reach the API server.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::watches::Orders;
use super::{Request, lock};

/// Clones share it.
#[derive(Clone)]
pub(crate) struct Line {
    traffic: Arc<Mutex<Traffic>>,
    orders: watch::Sender<Orders>,
}

#[derive(Default)]
struct Traffic {
    count: u64,
    /// Requests without a reply, and watches that are served, by order of arrival.
    open: BTreeMap<u64, Route>,
    /// The routes whose last request failed.
    failing: BTreeSet<Route>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Route {
    namespace: Option<String>,
    resource: String,
    name: Option<String>,
    subresource: Option<String>,
    writes: bool,
    watches: bool,
}

/// Whether an operator could look after an object now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Nobody watches its kind, or requests for it fail.
    CutOff,
    /// A request or a watch event is held up.
    Delayed,
    /// Nothing is in the way. A new operator has a new watch.
    Clear { watch: u64 },
}

/// A request counts as open until this is dropped.
pub(super) struct Visit {
    line: Line,
    number: u64,
}

impl Line {
    pub(super) fn new(orders: watch::Sender<Orders>) -> Self {
        Self { traffic: Arc::default(), orders }
    }

    pub(super) fn open(&self, request: &Request) -> Visit {
        let mut traffic = lock(&self.traffic);
        traffic.count += 1;
        let number = traffic.count;
        traffic.open.insert(number, Route::of(request));
        Visit { line: self.clone(), number }
    }

    /// `code` is what the client got to see.
    pub(super) fn settle(&self, request: &Request, code: Option<u16>) {
        let (failing, route) = (&mut lock(&self.traffic).failing, Route::of(request));
        if code.is_some_and(|code| code < 400 || code == 404) {
            failing.remove(&route);
        } else {
            failing.insert(route);
        }
    }

    /// About the object that `request` names.
    pub(crate) fn reach(&self, request: &Request) -> Reach {
        let held = self.orders.borrow().withholds();
        let traffic = lock(&self.traffic);
        let near =
            |route: &Route| route.namespace.is_none() || route.namespace == request.namespace;
        let alike = |route: &Route| near(route) && route.resource == request.resource;
        let fails = traffic.failing.iter().any(|route| alike(route) && route.name == request.name);
        let watch = traffic.open.iter().rfind(|(_, route)| route.watches && alike(route));
        let waits = traffic.open.values().any(|route| !route.watches && near(route));
        match watch.filter(|_| !fails) {
            None => Reach::CutOff,
            Some(_) if held || waits => Reach::Delayed,
            Some((&watch, _)) => Reach::Clear { watch },
        }
    }
}

impl Route {
    fn of(request: &Request) -> Self {
        Self {
            namespace: request.namespace.clone(),
            resource: request.resource.clone(),
            name: request.name.clone(),
            subresource: request.subresource.clone(),
            writes: request.is_write(),
            watches: false,
        }
    }
}

impl Visit {
    /// From now on it is a watch that is served, and no request that waits.
    pub(super) fn serve(&self) {
        lock(&self.line.traffic).open.entry(self.number).and_modify(|route| route.watches = true);
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        lock(&self.line.traffic).open.remove(&self.number);
    }
}
