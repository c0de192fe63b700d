//! As much of SPDY/3.1 as one command needs. Only there does version 4 of Kubernetes' protocol, whose
//! status is the runtime's own, have an end of standard input.

use std::future::pending;

use futures::FutureExt;
use http::header::{CONNECTION, HeaderValue, UPGRADE};
use http_body_util::BodyExt;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::Client;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Semaphore;

use super::connect::{PROTOCOL, Print};
use super::stream::{CHUNK_BYTES, PING_INTERVAL};
use crate::task::output::Stream;

/// The first word of a frame is the number of its stream, or one of these.
const SYN_STREAM: u32 = 0x8003_0001;
const SYN_REPLY: u32 = 0x8003_0002;
const PING: u32 = 0x8003_0006;

const STATUS: u32 = 1;
const STDIN: u32 = 3;
const STDOUT: u32 = 5;
const STDERR: u32 = 7;
const STREAMS: [(u32, &str); 4] =
    [(STATUS, "error"), (STDIN, "stdin"), (STDOUT, "stdout"), (STDERR, "stderr")];

/// The second word has the flags, and then the length.
const FIN: u32 = 1 << 24;
const LENGTH: u32 = FIN - 1;

const VERSION_HEADER: &str = "x-stream-protocol-version";

pub(super) async fn connect(
    client: &Client,
    mut request: http::Request<Vec<u8>>,
) -> kube::Result<Upgraded> {
    *request.method_mut() = http::Method::POST;
    let headers = request.headers_mut();
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("SPDY/3.1"));
    headers.insert(VERSION_HEADER, PROTOCOL);
    let response = client.send(request.map(Into::into)).await?;
    let code = response.status();
    if code == http::StatusCode::SWITCHING_PROTOCOLS {
        return hyper::upgrade::on(response).await.map_err(kube::Error::HyperError);
    }
    let body = response.into_body().collect().await?.to_bytes();
    let status = serde_json::from_slice(&body).unwrap_or_else(|_| {
        kube::core::Status::failure("a container without sh needs SPDY for standard input", "")
    });
    Err(kube::Error::Api(status.with_code(code.as_u16()).boxed()))
}

fn frame(kind: u32, flags: u32, payload: &[u8]) -> Vec<u8> {
    [&kind.to_be_bytes(), &(flags | payload.len() as u32).to_be_bytes(), payload].concat()
}

/// The headers of all streams are one zlib stream, here of blocks that are not compressed.
fn syn_stream(id: u32, kind: &str) -> Vec<u8> {
    let text = |text: &str| [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat();
    let headers = [1_u32.to_be_bytes().to_vec(), text("streamtype"), text(kind)].concat();
    let block = |bytes: &[u8]| {
        let length = bytes.len() as u16;
        [&[0][..], &length.to_le_bytes(), &(!length).to_le_bytes(), bytes].concat()
    };
    let zlib: &[u8] = if id == STATUS { &[0x78, 0x01] } else { &[] };
    // No associated stream, no priority, and an empty block that flushes.
    let payload = [&id.to_be_bytes()[..], &[0; 6], zlib, &block(&headers), &block(&[])].concat();
    frame(SYN_STREAM, 0, &payload)
}

/// Sends `stdin` with its end, and hands the output on, until the status comes or the connection ends.
pub(super) async fn follow(connection: Upgraded, stdin: &[u8], print: Print<'_>) -> Option<Status> {
    let (mut reader, mut writer) = tokio::io::split(TokioIo::new(connection));
    let mut send = async |frame: Vec<u8>| {
        writer.write_all(&frame).await.ok()?;
        writer.flush().await.ok()
    };
    let replies = Semaphore::new(0);
    let sending = async {
        for (id, kind) in STREAMS {
            send(syn_stream(id, kind)).await?;
            // The server drops data for a stream that it has yet to accept.
            replies.acquire().await.ok()?.forget();
        }
        for chunk in stdin.chunks(CHUNK_BYTES) {
            send(frame(STDIN, 0, chunk)).await?;
        }
        send(frame(STDIN, FIN, &[])).await?;
        loop {
            tokio::time::sleep(PING_INTERVAL).await;
            send(frame(PING, 0, &1_u32.to_be_bytes())).await?;
        }
    };
    let receiving = async {
        let mut status = Vec::new();
        loop {
            let (kind, word) = (reader.read_u32().await.ok()?, reader.read_u32().await.ok()?);
            let mut payload = vec![0; (word & LENGTH) as usize];
            reader.read_exact(&mut payload).await.ok()?;
            match kind {
                SYN_REPLY => replies.add_permits(1),
                STDOUT => print(Stream::Out, &payload),
                STDERR => print(Stream::Err, &payload),
                STATUS => {
                    status.extend(payload);
                    if let Ok(status) = serde_json::from_slice(&status) {
                        return Some(status);
                    }
                }
                _ => {}
            }
        }
    };
    tokio::select! {
        status = receiving => status,
        // A send can fail after the status has come, so it decides nothing.
        never = sending.then(|_: Option<()>| pending()) => never,
    }
}
