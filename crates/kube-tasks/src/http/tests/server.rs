//! A server that records what it receives, and can misbehave as no real HTTP library would.

use std::future::pending;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::Pod;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

#[derive(Clone)]
pub enum Reply {
    /// Writes this, and waits for the next request.
    Raw(String),
    /// Writes this, and closes.
    Cut(&'static str),
    /// Writes this, and then nothing.
    Hang(&'static str),
    /// A 200 whose body never ends.
    Endless,
}

pub fn reply(status: u16, body: &str) -> Reply {
    Reply::Raw(format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}", body.len()))
}

#[derive(Default)]
struct Log {
    connections: usize,
    requests: Vec<String>,
}

pub struct Server {
    pub address: SocketAddr,
    log: Arc<Mutex<Log>>,
    task: JoinHandle<()>,
}

impl Server {
    /// Gives the replies in order, and then the last one for ever.
    pub async fn start(replies: impl Into<Vec<Reply>>) -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").await.unwrap(), None, replies)
    }

    pub fn on(
        listener: TcpListener,
        tls: Option<TlsAcceptor>,
        replies: impl Into<Vec<Reply>>,
    ) -> Self {
        let (address, replies) = (listener.local_addr().unwrap(), replies.into());
        let log = Arc::new(Mutex::new(Log::default()));
        let shared = Arc::clone(&log);
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut tcp, _)) = listener.accept().await {
                shared.lock().unwrap().connections += 1;
                let (tls, replies, log) = (tls.clone(), replies.clone(), Arc::clone(&shared));
                connections.spawn(async move {
                    let Some(tls) = tls else { return serve(tcp, &replies, &log).await };
                    if let Ok(stream) = tls.accept(&mut tcp).await {
                        return serve(stream, &replies, &log).await;
                    }
                    // Closing with input unread sends a reset, which could overtake the alert.
                    tcp.read_to_end(&mut Vec::new()).await.map(drop)
                });
            }
        });
        Self { address, log, task }
    }

    pub fn pod(&self) -> Pod {
        pod_at(self.address)
    }

    pub fn requests(&self) -> Vec<String> {
        self.log.lock().unwrap().requests.clone()
    }

    pub fn connections(&self) -> usize {
        self.log.lock().unwrap().connections
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The pod `ns/db-0`, whose port `admin` is at `address`.
pub fn pod_at(address: SocketAddr) -> Pod {
    let ports = json!([{"name": "admin", "containerPort": address.port()}]);
    serde_json::from_value(json!({
        "metadata": {"namespace": "ns", "name": "db-0"},
        "spec": {"containers": [{"name": "db", "ports": ports}]},
        "status": {"phase": "Running", "podIP": address.ip()},
    }))
    .unwrap()
}

/// A port that refuses connections, and stays ours while the socket lives.
pub fn closed_port() -> (TcpSocket, SocketAddr) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    replies: &[Reply],
    log: &Mutex<Log>,
) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut request = String::new();
        while !request.ends_with("\r\n\r\n") {
            if stream.read_line(&mut request).await? == 0 {
                return Ok(());
            }
        }
        let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
        let length = length.map_or(0, |length| length.parse().unwrap());
        (&mut stream).take(length).read_to_string(&mut request).await?;

        let reply = {
            let requests = &mut log.lock().unwrap().requests;
            requests.push(request);
            &replies[requests.len().min(replies.len()) - 1]
        };
        match reply {
            Reply::Raw(text) => stream.write_all(text.as_bytes()).await?,
            Reply::Cut(text) => return stream.write_all(text.as_bytes()).await,
            Reply::Hang(text) => {
                stream.write_all(text.as_bytes()).await?;
                pending().await
            }
            Reply::Endless => {
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                loop {
                    stream.write_all(&[b'x'; 8192]).await?;
                }
            }
        }
        stream.flush().await?;
    }
}
