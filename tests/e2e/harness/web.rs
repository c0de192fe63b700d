use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

type Log = Arc<Mutex<Vec<Request<String>>>>;

/// An HTTP server at the address of every simulated pod. `/404` is answered with that status,
/// `/hang` never, and any other path with 200.
pub struct Web {
    pub port: u16,
    log: Log,
    _server: JoinSet<()>,
}

impl Web {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, log) = (listener.local_addr().unwrap().port(), Log::default());
        let (mut server, shared) = (JoinSet::new(), log.clone());
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let log = shared.clone();
                let service = service_fn(move |request| answer(request, log.clone()));
                connections
                    .spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Self { port, log, _server: server }
    }

    pub fn requests(&self) -> Vec<Request<String>> {
        self.log.lock().unwrap().clone()
    }

    /// Each request as in `GET /path?query`.
    pub fn lines(&self) -> Vec<String> {
        self.requests().iter().map(|r| format!("{} {}", r.method(), r.uri())).collect()
    }
}

async fn answer(request: Request<Incoming>, log: Log) -> Result<Response<String>, Infallible> {
    let (head, body) = request.into_parts();
    let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
    let path = head.uri.path()[1..].to_owned();
    log.lock().unwrap().push(Request::from_parts(head, body));
    if path == "hang" {
        std::future::pending::<()>().await;
    }
    let response = Response::builder().status(path.parse().unwrap_or(200)).header("location", "/");
    Ok(response.body(format!("this is {path}")).unwrap())
}
