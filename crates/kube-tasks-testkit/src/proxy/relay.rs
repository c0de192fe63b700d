use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio::sync::watch;

use super::reply::{self, Body};
use super::watches::{Mode, Orders};

/// Carries the events of one JSON watch, a line each, as the orders allow.
pub(super) struct Relay {
    resource: String,
    orders: watch::Sender<Orders>,
    changes: watch::Receiver<Orders>,
    expiries: usize,
    upstream: Option<Body>,
    partial: BytesMut,
    queue: VecDeque<kube::Result<Bytes>>,
}

impl Relay {
    /// Expiries count from now, before the test can see the request.
    pub(super) fn new(orders: &watch::Sender<Orders>, resource: &str) -> Self {
        Self {
            resource: resource.to_owned(),
            orders: orders.clone(),
            changes: orders.subscribe(),
            expiries: orders.borrow().expiries(resource),
            upstream: None,
            partial: BytesMut::new(),
            queue: VecDeque::new(),
        }
    }

    pub(super) fn carry(mut self, upstream: Body) -> Body {
        self.upstream = Some(upstream);
        let frames = futures::stream::unfold(self, |mut relay| async {
            Some((relay.next().await?.map(Frame::data), relay))
        });
        StreamBody::new(frames).boxed_unsync()
    }

    async fn next(&mut self) -> Option<kube::Result<Bytes>> {
        while self.upstream.is_some() || !self.queue.is_empty() {
            {
                let orders = self.changes.borrow_and_update();
                if orders.expiries(&self.resource) != self.expiries {
                    self.upstream = None;
                    self.queue.clear();
                    return Some(Ok(reply::expiry()));
                }
                if orders.mode(&self.resource) != Mode::Hold && !self.queue.is_empty() {
                    return self.queue.pop_front();
                }
            }
            let Some(upstream) = &mut self.upstream else {
                self.changes.changed().await.ok()?;
                continue;
            };
            // Reading goes on during a hold, because the API server closes a slow watch.
            tokio::select! {
                _ = self.changes.changed() => {}
                frame = upstream.frame() => match frame {
                    Some(Ok(frame)) => self.receive(&frame.into_data().unwrap_or_default()),
                    end => {
                        self.upstream = None;
                        self.queue.extend(end.and_then(Result::err).map(Err));
                    }
                },
            }
        }
        None
    }

    fn receive(&mut self, data: &[u8]) {
        for piece in data.split_inclusive(|byte| *byte == b'\n') {
            self.partial.extend_from_slice(piece);
            if !piece.ends_with(b"\n") {
                continue;
            }
            let event = self.partial.split().freeze();
            let mode = self.orders.borrow().mode(&self.resource);
            if mode != Mode::Pass && !event.starts_with(br#"{"type":"BOOKMARK""#) {
                self.orders.send_modify(|orders| orders.count_intercepted(&self.resource));
            }
            if mode != Mode::Drop {
                self.queue.push_back(Ok(event));
            }
        }
    }
}
