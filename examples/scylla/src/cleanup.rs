//! The program in a cleanup Job, which calls the node's API through its manager agent.

use std::path::{Path, PathBuf};
use std::time::Duration;

use kube_tasks::http::{Method, Request, Response, Tls, UrlHttp};
use kube_tasks::{Error, Result};

#[derive(clap::Args)]
pub struct Options {
    /// A YAML file with the agent's auth_token
    #[arg(long, value_name = "FILE")]
    manager_auth_config_path: PathBuf,
    /// The node's host name or IP
    #[arg(long, value_name = "HOST")]
    node_address: String,
}

struct Node {
    http: UrlHttp,
    url: String,
    token: String,
}

pub async fn run(options: &Options, terminated: impl Future<Output = ()>) -> Result<()> {
    // It fails only if there is one already.
    #[allow(deprecated, reason = "the operator speaks TLS through ring too")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let (path, host) = (&options.manager_auth_config_path, &options.node_address);
    let host = if host.contains(':') { &format!("[{host}]") } else { host };
    let node = Node {
        token: read_token(path).map_err(|error| error.context(path.display()))?,
        http: UrlHttp::with_tls(&Tls::insecure())?,
        url: format!("https://{host}:10001"),
    };
    tokio::select! {
        result = node.clean_up() => return result,
        () = terminated => {}
    }
    // The node would carry on without us.
    let stop = async {
        while let Err(error) = node.stop_cleanups().await {
            tracing::warn!(error = error.to_string());
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    Err(Error::terminal(match tokio::time::timeout(Duration::from_secs(10), stop).await {
        Ok(()) => "interrupted",
        Err(_) => "interrupted, and the node may still be cleaning up",
    }))
}

fn read_token(path: &Path) -> Result<String> {
    // The parser's error would quote the file.
    let config: serde_json::Value = serde_saphyr::from_str(&std::fs::read_to_string(path)?)
        .map_err(|_| Error::terminal("it is not valid YAML"))?;
    let token = config["auth_token"].as_str().filter(|token| !token.is_empty());
    token.map(str::to_owned).ok_or_else(|| Error::terminal("auth_token must be a non-empty string"))
}

impl Node {
    async fn clean_up(&self) -> Result<()> {
        self.stop_cleanups().await?;
        let listing = self.request(Method::GET, "storage_service/keyspaces");
        let keyspaces: Vec<String> = send(listing, "cannot list the keyspaces").await?.json()?;
        let mut failures = Vec::new();
        for keyspace in keyspaces {
            tracing::info!(keyspace, "cleaning up");
            let request = self.request(Method::POST, "storage_service/keyspace_cleanup");
            let request = request.segment(&keyspace).timeout(Duration::from_hours(24));
            let result = send(request, &format!("cannot clean up {keyspace}")).await;
            failures.extend(result.err().map(|error| error.to_string()));
        }
        if failures.is_empty() { Ok(()) } else { Err(Error::terminal(failures.join("; "))) }
    }

    async fn stop_cleanups(&self) -> Result<Response> {
        let request = self.request(Method::POST, "compaction_manager/stop_compaction");
        send(request.query("type", "CLEANUP"), "cannot stop running cleanups").await
    }

    fn request(&self, method: Method, path: &str) -> Request<'_> {
        let request = self.http.request(method, format!("{}/{path}", self.url));
        request.bearer_token(&self.token).timeout(Duration::from_secs(15))
    }
}

async fn send(request: Request<'_>, doing: &str) -> Result<Response> {
    let response = request.send().await.and_then(Response::error_for_status);
    response.map_err(|error| Error::from(error).context(doing))
}
