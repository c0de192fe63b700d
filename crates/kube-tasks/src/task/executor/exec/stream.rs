//! The channels of one command's WebSocket. kube's own reader pings too rarely for most gateways.

use std::future::pending;
use std::time::Duration;

use futures::{FutureExt, SinkExt, StreamExt};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::client::Connection;
use tokio_tungstenite::tungstenite::Message;

use super::connect::Print;
use crate::task::output::Stream;

/// The first byte of a message names its channel.
const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;

pub(super) const CHUNK_BYTES: usize = 32 << 10;
pub(super) const PING_INTERVAL: Duration = Duration::from_secs(5);

/// Sends `stdin` and hands the output on, until the status comes or the connection ends.
pub(super) async fn follow(
    connection: Connection,
    stdin: &[u8],
    print: Print<'_>,
) -> Option<Status> {
    let (mut sink, mut messages) = connection.into_stream().split();
    let sending = async {
        for chunk in stdin.chunks(CHUNK_BYTES) {
            sink.send(Message::binary([&[STDIN], chunk].concat())).await.ok()?;
        }
        loop {
            tokio::time::sleep(PING_INTERVAL).await;
            // The runtime's idle limit counts only messages, and it drops an empty one. The answer to
            // a ping is for the gateways that watch the other direction.
            sink.feed(Message::binary(Vec::new())).await.ok()?;
            sink.send(Message::Ping(Default::default())).await.ok()?;
        }
    };
    let receiving = async {
        loop {
            let Message::Binary(bytes) = messages.next().await?.ok()? else { continue };
            match bytes.split_first() {
                Some((&STDOUT, piece)) => print(Stream::Out, piece),
                Some((&STDERR, piece)) => print(Stream::Err, piece),
                Some((&STATUS, json @ [_, ..])) => return serde_json::from_slice(json).ok(),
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
