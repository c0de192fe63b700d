use std::net::SocketAddr;
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::{self, HTTPGetAction, Pod, TCPSocketAction};
use k8s_openapi::api::rbac::v1::PolicyRule;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::Client;

#[cfg(feature = "exec")]
use super::Exec;
use super::{Attempt, Outcome, PodExecutor};
use crate::address::{pod_ip, unreachable};
use crate::http::{ErrorKind, Port, Request, Tls, UrlHttp};
use crate::runtime::timeout;
use crate::{Error, Result, Work};

/// One check of a pod, judged as the kubelet would judge it.
///
/// | Probe | Passes on |
/// |---|---|
/// | `httpGet` | A status from 200 to 399. No redirect is followed and no certificate checked. |
/// | `tcpSocket` | A connection |
/// | `exec`, with that feature | Exit code 0 |
///
/// [`check`](Self::check) reads only the start of a long HTTP answer. As an executor, a probe is
/// work, and reads it to its end.
///
/// HTTP and TCP go to the pod's IP, unless the action names a `host`. That lets the action's author
/// reach whatever the operator can, so clear it if they should not.
///
/// ```
/// use k8s_openapi::api::core::v1;
/// use kube_tasks::executors::Probe;
/// use kube_tasks::{Gate, Result};
///
/// async fn gate(client: &kube::Client, pod: &v1::Pod, spec: &v1::Probe) -> Result<Gate> {
///     let verdict = Probe::from_spec(spec)?.check(client, pod).await;
///     Ok(verdict.map_or_else(|why| Gate::wait(why.to_string()), |()| Gate::open()))
/// }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Probe {
    action: Action,
    container: Option<String>,
    timeout: Duration,
}

#[derive(Clone)]
enum Action {
    #[cfg(feature = "exec")]
    Exec(Exec),
    Http(HTTPGetAction),
    Tcp(TCPSocketAction),
}

impl Probe {
    fn new(action: Action) -> Self {
        Self { action, container: None, timeout: Duration::from_secs(10) }
    }

    /// Runs a program, with the rights that [`Exec`](crate::executors::Exec) needs. A failure
    /// [quotes its last line](crate::executors::ExecOutput::error_for_status).
    #[cfg(feature = "exec")]
    pub fn exec(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(Action::Exec(Exec::new(argv)))
    }

    /// Takes the first of `exec`, `httpGet` and `tcpSocket` that is set, and `timeoutSeconds`.
    pub fn from_spec(spec: &v1::Probe) -> Result<Self> {
        let probe = match (&spec.exec, &spec.http_get, &spec.tcp_socket) {
            #[cfg(feature = "exec")]
            (Some(exec), ..) => Self::exec(exec.command.iter().flatten()),
            #[cfg(not(feature = "exec"))]
            (Some(_), ..) => return Err(Error::terminal("this operator cannot run exec probes")),
            (_, Some(action), _) => Self::new(Action::Http(action.clone())),
            (_, _, Some(action)) => Self::new(Action::Tcp(action.clone())),
            _ => return Err(Error::terminal("a probe needs exec, httpGet or tcpSocket")),
        };
        let seconds = spec.timeout_seconds.map(|seconds| seconds.max(1).unsigned_abs().into());
        Ok(seconds.map(Duration::from_secs).into_iter().fold(probe, Self::timeout))
    }

    /// Runs in this container, and looks for a named port only there.
    pub fn container(self, name: impl Into<String>) -> Self {
        Self { container: Some(name.into()), ..self }
    }

    /// Work that probes each pod once.
    pub fn work(self) -> Work {
        Work::per_pod(self)
    }

    /// The default is 10 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// `Ok` if the probe passes.
    #[cfg_attr(
        not(feature = "exec"),
        expect(unused_variables, reason = "only exec needs a client")
    )]
    pub async fn check(&self, client: &Client, pod: &Pod) -> Result<()> {
        match &self.action {
            #[cfg(feature = "exec")]
            Action::Exec(exec) => {
                let exec = self.container.iter().fold(exec.clone(), Exec::container);
                exec.run(client, pod, self.timeout).await?.error_for_status().map(drop)
            }
            Action::Http(action) => self.get(action, pod, |get| get.status_only()).await,
            Action::Tcp(action) => self.connect(action, pod).await,
        }
    }

    async fn get(
        &self,
        action: &HTTPGetAction,
        pod: &Pod,
        adjust: fn(Request<'_>) -> Request<'_>,
    ) -> Result<()> {
        let (scheme, http) = match action.scheme.as_deref().map(str::to_uppercase).as_deref() {
            None | Some("" | "HTTP") => ("http", UrlHttp::new()),
            Some("HTTPS") => ("https", UrlHttp::with_tls(&Tls::insecure())?),
            Some(other) => {
                return Err(Error::terminal(format!("scheme {other:?} is not HTTP or HTTPS")));
            }
        };
        let address = self.address(action.host.as_deref(), &action.port, pod)?;
        let path = action.path.as_deref().unwrap_or_default();
        let url = format!("{scheme}://{address}/{}", path.strip_prefix('/').unwrap_or(path));
        let headers = action.http_headers.iter().flatten();
        let request = headers.fold(http.get(url), |get, h| get.header(&h.name, &h.value));
        let response = adjust(request).timeout(self.timeout).send().await?;
        if response.status().is_redirection() {
            return Ok(());
        }
        Ok(response.error_for_status().map(drop)?)
    }

    async fn connect(&self, action: &TCPSocketAction, pod: &Pod) -> Result<()> {
        let address = self.address(action.host.as_deref(), &action.port, pod)?;
        let connecting = async { Ok(tokio::net::TcpStream::connect(&address).await?) };
        let connected = timeout::within(self.timeout, connecting).await;
        connected.map(drop).map_err(|error| Error::before_effect(error).context(&address))
    }

    fn port(&self, port: &IntOrString, pod: &Pod) -> Result<u16> {
        let port = self.container.iter().fold(Port::from(port.clone()), Port::in_container);
        port.resolve(pod).map_err(|error| match error.kind() {
            ErrorKind::NoPort => Error::terminal(error),
            _ => error.into(),
        })
    }

    fn address(&self, host: Option<&str>, port: &IntOrString, pod: &Pod) -> Result<String> {
        let port = self.port(port, pod)?;
        Ok(match host.filter(|host| !host.is_empty()) {
            Some(host) if host.contains(':') => format!("[{host}]:{port}"),
            Some(host) => format!("{host}:{port}"),
            None => SocketAddr::new(pod_ip(pod).map_err(unreachable)?, port).to_string(),
        })
    }
}

#[async_trait]
impl PodExecutor for Probe {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        match &self.action {
            Action::Http(action) => self.get(action, pod, |get| get).await?,
            _ => self.check(attempt.client(), pod).await?,
        }
        Ok(Outcome::Succeeded)
    }

    fn validate(&self, pod: &Pod) -> Result<()> {
        match &self.action {
            #[cfg(feature = "exec")]
            Action::Exec(exec) => {
                self.container.iter().fold(exec.clone(), Exec::container).validate(pod)
            }
            Action::Http(HTTPGetAction { port, .. })
            | Action::Tcp(TCPSocketAction { port, .. }) => self.port(port, pod).map(drop),
        }
    }

    fn rules(&self) -> Vec<PolicyRule> {
        match &self.action {
            #[cfg(feature = "exec")]
            Action::Exec(exec) => exec.rules(),
            _ => Vec::new(),
        }
    }
}

crate::runtime::debug_fields!(Probe, |it| { container: it.container, timeout: it.timeout });
