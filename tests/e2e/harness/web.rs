use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use futures::stream;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

/// An HTTP server at the address of every simulated pod. `/404` is answered with that status,
/// `/hang` never, and any other path with 200. `/echo/404` repeats the request's body and its
/// `Authorization`, and `/recall` fails with the last of those as JSON, both in tiny pieces.
///
/// A call is named as in `db-0 /drain`, or by its path alone for every pod.
pub struct Web {
    pub port: u16,
    state: Arc<watch::Sender<State>>,
    servers: Mutex<JoinSet<()>>,
}

#[derive(Default)]
struct State {
    requests: Vec<Request<String>>,
    calls: Vec<(String, Instant)>,
    held: BTreeSet<String>,
    statuses: BTreeMap<String, u16>,
}

impl Web {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let web = Self { port, state: Arc::default(), servers: Mutex::default() };
        web.serve(listener, "any");
        web.hold("/hang");
        web
    }

    /// Listens at one more address, so that the calls to `pod` can be told from others.
    pub async fn address_for(&self, pod: &str) -> Ipv4Addr {
        let number = self.servers.lock().unwrap().len().try_into().unwrap();
        let address = Ipv4Addr::new(127, 0, 9, number);
        self.serve(TcpListener::bind((address, self.port)).await.unwrap(), pod);
        address
    }

    fn serve(&self, listener: TcpListener, pod: &str) {
        let (pod, state) = (pod.to_owned(), self.state.clone());
        self.servers.lock().unwrap().spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (pod, state) = (pod.clone(), state.clone());
                let service = service_fn(move |it| answer(it, pod.clone(), state.clone()));
                connections
                    .spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
    }

    /// Keeps such calls open until they are released.
    pub fn hold(&self, call: &str) {
        self.state.send_modify(|state| state.held.extend([call.to_owned()]));
    }

    /// Answers such calls with 500.
    pub fn fail(&self, call: &str) {
        self.answer(call, 500);
    }

    pub fn answer(&self, call: &str, status: u16) {
        self.state.send_modify(|state| state.statuses.extend([(call.to_owned(), status)]));
    }

    pub fn release(&self, call: &str) {
        self.state.send_modify(|state| assert!(state.held.remove(call)));
    }

    pub fn requests(&self) -> Vec<Request<String>> {
        self.state.borrow().requests.clone()
    }

    /// Each request as in `GET /path?query`.
    pub fn lines(&self) -> Vec<String> {
        self.requests().iter().map(|r| format!("{} {}", r.method(), r.uri())).collect()
    }

    pub fn calls(&self) -> Vec<String> {
        self.state.borrow().calls.iter().map(|(call, _)| call.clone()).collect()
    }

    /// When each call came.
    pub fn times(&self) -> Vec<Instant> {
        self.state.borrow().calls.iter().map(|&(_, time)| time).collect()
    }
}

async fn answer(
    request: Request<Incoming>,
    pod: String,
    state: Arc<watch::Sender<State>>,
) -> Result<Response<BoxBody<Bytes, Infallible>>, Infallible> {
    let (head, body) = request.into_parts();
    let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
    let path = head.uri.path().to_owned();
    let call = format!("{pod} {path}");
    let token =
        |headers: &hyper::HeaderMap| Some(headers.get("authorization")?.to_str().ok()?.to_owned());
    let echo = format!("{body} {}", token(&head.headers).unwrap_or_default());
    state.send_modify(|state| {
        state.requests.push(Request::from_parts(head, body));
        state.calls.push((call.clone(), Instant::now()));
    });
    let is_among = |calls: &BTreeSet<String>| calls.contains(&path) || calls.contains(&call);
    drop(state.subscribe().wait_for(|state| !is_among(&state.held)).await);
    let word = &path[1..];
    if let Some(status) = word.strip_prefix("echo/") {
        return Ok(in_pieces(status.parse().unwrap(), &echo));
    } else if word == "recall" {
        let last = state.borrow().requests.iter().rev().find_map(|it| token(it.headers()));
        return Ok(in_pieces(500, &format!("{} hun", serde_json::json!(last))));
    }
    let set = [&call, &path].into_iter().find_map(|it| state.borrow().statuses.get(it).copied());
    let status = set.unwrap_or(word.parse().unwrap_or(200));
    let response = Response::builder().status(status).header("location", "/");
    Ok(response.body(format!("this is {word}").boxed()).unwrap())
}

fn in_pieces(status: u16, text: &str) -> Response<BoxBody<Bytes, Infallible>> {
    let pieces = text.as_bytes().chunks(3).map(|it| Ok(Frame::data(Bytes::copy_from_slice(it))));
    let body = StreamBody::new(stream::iter(Vec::from_iter(pieces)));
    Response::builder().status(status).body(body.boxed()).unwrap()
}
