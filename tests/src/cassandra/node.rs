use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;

use super::api::Api;
use super::{Request, server};

/// The Management API of the pods of one name. It serves until it is dropped.
#[derive(Debug)]
pub struct Node {
    name: String,
    address: SocketAddrV4,
    state: Shared,
    server: JoinHandle<()>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Shared(Arc<Mutex<State>>);

#[derive(Debug, Default)]
pub(super) struct State {
    pub(super) api: Api,
    pub(super) requests: Vec<Request>,
    pub(super) silent: bool,
    pub(super) patience: Option<Duration>,
    /// What befalls the next `POST`s.
    pub(super) mishaps: VecDeque<Mishap>,
}

#[derive(Debug)]
pub(super) enum Mishap {
    Refuse(u16, String),
    Ignore,
    Stall(Duration),
    LoseReply,
    WithholdReply,
}

impl Shared {
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Node {
    /// Serves on a loopback address of its own. Port 0 picks a free one.
    pub async fn listen(name: String, port: u16, tls: Option<TlsAcceptor>) -> Result<Self> {
        let mut address = SocketAddrV4::new(next_address(), port);
        let listener = TcpListener::bind(address).await;
        let listener = listener.with_context(|| format!("listen on {address}"))?;
        address.set_port(listener.local_addr()?.port());
        let state = Shared::default();
        state.lock().api.ip = address.ip().to_string();
        Ok(Self {
            name,
            address,
            server: tokio::spawn(server::run(listener, tls, state.clone())),
            state,
        })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddrV4 {
        self.address
    }

    /// The pod's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Every request so far, in order.
    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().requests.clone()
    }

    /// The requests that ask for work.
    pub fn posts(&self) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.method == "POST").collect()
    }

    /// The id in each request for a job's status.
    pub fn polls(&self) -> Vec<String> {
        let requests = self.requests();
        let polls = requests.iter().filter(|request| request.path().ends_with("/executor/job"));
        polls.map(|request| request.parameter("job_id").to_owned()).collect()
    }

    /// Lists only these features. With `None` it is an old server, which answers 404 there, and does
    /// not mark its own entry among the endpoints.
    pub fn set_features(&self, features: Option<&[&'static str]>) {
        self.state.lock().api.features = features.map(Vec::from);
    }

    /// How many jobs have really done their work, across restarts.
    pub fn work_done(&self) -> usize {
        self.state.lock().api.jobs.work_done()
    }

    /// The node's own datacenter, from which it cannot rebuild.
    pub fn set_datacenter(&self, name: &str) {
        self.state.lock().api.database.datacenter = name.to_owned();
    }

    /// Makes a datacenter known beside `dc1` and `dc2`, by its name as a query has it.
    pub fn add_datacenter(&self, name: &str) {
        self.state.lock().api.database.known_datacenters.push(name.to_owned());
    }

    /// Makes other nodes known, one for each token.
    pub fn add_peers(&self, tokens: impl IntoIterator<Item = i64>) {
        self.state.lock().api.database.peer_tokens.extend(tokens);
    }

    /// Drains the node. The running job fails, and until a restart most others complete with no effect.
    pub fn drain(&self) {
        self.state.lock().api.drain();
    }

    /// Whether it has been drained since its last restart.
    pub fn is_drained(&self) -> bool {
        self.state.lock().api.database.drained
    }

    /// Starts Cassandra anew: it is up, is not drained, and knows no job.
    pub fn restart(&self) {
        let api = &mut self.state.lock().api;
        (api.down, api.database.drained) = (false, false);
        api.jobs.forget();
    }

    /// Removes what earlier rebuilds have fetched, so that another can run.
    pub fn wipe(&self) {
        self.state.lock().api.database.streamed = false;
    }

    /// Only DSE can reload its truststore.
    pub fn run_dse(&self) {
        self.state.lock().api.dse = true;
    }

    /// While Cassandra is down, every answer is a 500.
    pub fn set_down(&self, down: bool) {
        self.state.lock().api.down = down;
    }

    /// A silent node reads requests and never answers them.
    pub fn set_silent(&self, silent: bool) {
        self.state.lock().silent = silent;
    }

    /// How long each later job takes. The default is no time.
    pub fn set_job_duration(&self, duration: Duration) {
        self.state.lock().api.jobs.duration = duration;
    }

    /// Keeps jobs and blocking calls from ending.
    pub fn hold(&self) {
        self.state.lock().api.jobs.hold();
    }

    /// Lets them end.
    pub fn release(&self) {
        self.state.lock().api.jobs.held = false;
    }

    /// Starts a job that some other client asked for, and returns its id.
    pub fn start_job(&self, kind: &'static str) -> String {
        self.state.lock().api.submit(kind, Ok(()))
    }

    /// Starts a blocking call of some other client, behind which all calls wait.
    pub fn start_blocking_call(&self) {
        let jobs = &mut self.state.lock().api.jobs;
        jobs.submit("COMPACTION", Ok(()), true);
        jobs.block_on_last();
    }

    /// Whether a blocking call or a drain is under way.
    pub fn is_blocked(&self) -> bool {
        self.state.lock().api.jobs.is_blocked()
    }

    /// How long the server waits for Cassandra. The default is the real server's 30 seconds.
    pub fn set_patience(&self, patience: Duration) {
        self.state.lock().patience = Some(patience);
    }

    /// Has the next `POST` take this long to reach Cassandra.
    pub fn stall_post(&self, duration: Duration) {
        self.state.lock().mishaps.push_back(Mishap::Stall(duration));
    }

    /// The next `count` jobs end with `error`.
    pub fn fail_jobs(&self, count: usize, error: &str) {
        self.state.lock().api.jobs.errors.extend(vec![error.to_owned(); count]);
    }

    /// Answers the next `POST` like this, and does nothing.
    pub fn refuse_post(&self, code: u16, text: &str) {
        self.state.lock().mishaps.push_back(Mishap::Refuse(code, text.to_owned()));
    }

    /// Acts on the next `POST`, then closes its connection in place of a reply.
    pub fn lose_reply(&self) {
        self.state.lock().mishaps.push_back(Mishap::LoseReply);
    }

    /// Acts on the next `POST`, and leaves its sender waiting.
    pub fn withhold_reply(&self) {
        self.state.lock().mishaps.push_back(Mishap::WithholdReply);
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.server.abort();
    }
}

/// The process id keeps test runs that share a machine apart.
fn next_address() -> Ipv4Addr {
    static NEXT: AtomicU16 = AtomicU16::new(1);
    let [high, low] = NEXT.fetch_add(1, Ordering::Relaxed).to_be_bytes();
    Ipv4Addr::new(127, 1 + (std::process::id() % 250) as u8, high, low)
}
