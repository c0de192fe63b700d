//! Keeps connections for reuse, to a bounded number of addresses.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper_util::client::legacy::{Client, ResponseFuture, connect::Connect};
use hyper_util::rt::{TokioExecutor, TokioTimer};

use crate::runtime::lock::lock;

/// A request that crosses the server's closing of an idle connection has an unknown outcome. Many
/// servers close after 5 s, so we let go first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// A quick task reaches thousands of pods in that time, each of which would keep a socket.
pub(super) const ADDRESSES: usize = 64;

/// By address, the latest first.
type Pools<C> = VecDeque<(String, Client<C, Full<Bytes>>)>;

/// hyper-util bounds a pool only for each address, so each gets its own, and the one that was used
/// longest ago is closed. Its requests under way go on.
#[derive(Clone)]
pub(super) struct Connections<C> {
    connector: C,
    pools: Arc<Mutex<Pools<C>>>,
}

impl<C: Connect + Clone + Send + Sync + 'static> Connections<C> {
    pub(super) fn new(connector: C) -> Self {
        Self { connector, pools: Arc::default() }
    }

    pub(super) fn send(
        &self,
        address: &str,
        request: http::Request<Full<Bytes>>,
    ) -> ResponseFuture {
        let mut pools = lock(&self.pools);
        let known = pools.iter().position(|(to, _)| to == address).and_then(|at| pools.remove(at));
        let (address, pool) = known.unwrap_or_else(|| {
            let mut pool = Client::builder(TokioExecutor::new());
            pool.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIMEOUT);
            (address.to_owned(), pool.build(self.connector.clone()))
        });
        let response = pool.request(request);
        pools.push_front((address, pool));
        pools.truncate(ADDRESSES);
        response
    }
}
