mod fault;
mod line;
mod relay;
mod reply;
mod request;
mod server;
mod tunnels;
mod watches;

use std::ffi::OsStr;
use std::fmt;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::BoxFuture;
use jiff::Timestamp;
use kube::{Client, Config};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::watch;

pub use self::fault::Fault;
pub(crate) use self::line::{Line, Reach};
pub use self::request::{Request, Verb};
use self::server::Server;
pub(crate) use self::server::lock;
pub use self::tunnels::Tunnels;
pub use self::watches::Watches;
use crate::background::{self, Service};
use crate::endpoint::Endpoint;
use crate::{Error, Result};

/// A loopback HTTP server in front of the API server, which records requests and injects faults.
///
/// It stops when it is dropped.
///
/// ```no_run
/// # async fn example(cluster: &kube_tasks_testkit::Cluster) -> kube_tasks_testkit::Result<()> {
/// use kube_tasks_testkit::Fault;
///
/// let proxy = cluster.proxy().await?;
/// let mut writes = 0;
/// proxy.intercept(move |request| {
///     writes += usize::from(request.is_write());
///     if request.is_write() && writes == 3 { Fault::lose_reply() } else { Fault::pass() }
/// });
/// # Ok(())
/// # }
/// ```
#[must_use = "dropping it stops it"]
pub struct Proxy {
    server: Arc<Server>,
    endpoint: Endpoint,
    client: Client,
    /// An administrator's that goes past the proxy, on the testkit's runtime.
    bypass: Client,
    _service: Service,
}

impl Proxy {
    pub(crate) async fn start(mut upstream: Config, admin_token: &str, dir: &Path) -> Result<Self> {
        upstream.default_retry = false;
        let bypass = upstream.clone();
        upstream.auth_info = Default::default();
        let admin = format!("Bearer {admin_token}").try_into().map_err(Error::credentials)?;
        let (server, address, bypass, service) = background::run(async {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
                .await
                .map_err(Error::io("bind the proxy"))?;
            let address = listener.local_addr().map_err(Error::io("bind the proxy"))?;
            let orders = watch::Sender::default();
            let server = Arc::new(Server {
                upstream: Client::try_from(upstream)?,
                admin,
                chooser: Default::default(),
                observer: Default::default(),
                log: Default::default(),
                reply_bytes: Default::default(),
                line: Line::new(orders.clone()),
                orders,
                tunnels: Tunnels::new(),
                exchanges: Default::default(),
            });
            let bypass = Client::try_from(bypass)?;
            Ok((server.clone(), address, bypass, Service::spawn(server.serve(listener))?))
        })
        .await?;
        let mut endpoint =
            Endpoint::new(dir, &format!("http://{address}"), None, admin_token, "default")?;
        // Plain HTTP needs no roots, and kube would load the system's for every client.
        endpoint.config.root_cert = Some(Vec::new());
        Ok(Self {
            server,
            client: Client::try_from(endpoint.config.clone())?,
            bypass,
            endpoint,
            _service: service,
        })
    }

    /// An administrator's client that goes through the proxy. Like any kube client, it retries 429,
    /// 503 and 504 by itself; to see those, turn off `default_retry` in [`config`](Self::config).
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The configuration of that client. Another token in its `auth_info` is passed on.
    pub fn config(&self) -> Config {
        self.endpoint.config.clone()
    }

    /// A kubeconfig file that goes through the proxy.
    pub fn kubeconfig(&self) -> &Path {
        &self.endpoint.kubeconfig
    }

    /// A command for `program`, with `KUBECONFIG` set to the proxy and no HTTP proxy variables.
    pub fn command(&self, program: impl AsRef<OsStr>) -> std::process::Command {
        self.endpoint.command(program)
    }

    /// Lets `choose` decide the fate of each later request, in place of any earlier closure.
    /// It sees one request at a time, and must not block or call this method.
    pub fn intercept(&self, choose: impl FnMut(&Request) -> Fault + Send + 'static) {
        *lock(&self.server.chooser) = Some(Box::new(choose));
    }

    /// Removes the closure, so that every request passes.
    pub fn pass_all(&self) {
        *lock(&self.server.chooser) = None;
    }

    /// Shows `observe` each write that was applied, with the time of its arrival and its reply,
    /// before the client sees that.
    pub(crate) fn observe(
        &self,
        observe: impl Fn(Request, Timestamp, Value) -> BoxFuture<'static, ()> + Send + 'static,
    ) {
        *lock(&self.server.observer) = Some(Box::new(observe));
    }

    pub(crate) fn bypass(&self) -> Client {
        self.bypass.clone()
    }

    pub(crate) fn line(&self) -> Line {
        self.server.line.clone()
    }

    /// Forgets the requests so far, to bound a long run's memory.
    pub fn clear(&self) {
        let mut log = lock(&self.server.log);
        log.forgotten += std::mem::take(&mut log.requests).len();
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.server.log).requests.clone()
    }

    /// Those of the [`requests`](Self::requests) that are writes, whatever became of them.
    pub fn writes(&self) -> Vec<Request> {
        lock(&self.server.log)
            .requests
            .iter()
            .filter(|request| request.is_write())
            .cloned()
            .collect()
    }

    /// The size of all reply bodies that its clients have been sent, uncompressed and with the
    /// events of watches. Tunnels do not count, and [`clear`](Self::clear) does not reset it.
    pub fn reply_bytes(&self) -> u64 {
        self.server.reply_bytes.load(Ordering::Relaxed)
    }

    /// Steers all watches. An order given here replaces those for single resources.
    pub fn watches(&self) -> Watches {
        Watches { orders: self.server.orders.clone(), scope: None }
    }

    /// Steers the watches of one resource, named by its plural, such as `pods`.
    pub fn watches_of(&self, resource: &str) -> Watches {
        Watches { orders: self.server.orders.clone(), scope: Some(resource.to_owned()) }
    }

    /// Steers the upgraded connections, such as those of exec.
    pub fn tunnels(&self) -> Tunnels {
        self.server.tunnels.clone()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        lock(&self.server.exchanges).abort_all();
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy")
            .field("url", &self.endpoint.config.cluster_url)
            .finish_non_exhaustive()
    }
}
