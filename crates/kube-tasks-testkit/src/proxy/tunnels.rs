use std::io;
use std::time::Duration;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug, Default)]
struct Orders {
    cuts: usize,
    idle_limit: Option<Duration>,
}

/// Steers the upgraded connections through a [`Proxy`](crate::Proxy), such as those of exec.
#[derive(Clone, Debug)]
#[must_use]
pub struct Tunnels {
    /// Each open tunnel is one receiver.
    orders: watch::Sender<Orders>,
}

impl Tunnels {
    pub(super) fn new() -> Self {
        Self { orders: watch::Sender::default() }
    }

    /// How many are open.
    pub fn open_count(&self) -> usize {
        self.orders.receiver_count()
    }

    /// Closes those that are open now, on both sides and with no closing handshake.
    pub fn cut(&self) {
        self.orders.send_modify(|orders| orders.cuts += 1);
    }

    /// Cuts any that carries no byte either way for this long, as a load balancer would. It also
    /// applies to those that are open. By default there is no limit.
    pub fn set_idle_limit(&self, limit: Option<Duration>) {
        self.orders.send_modify(|orders| orders.idle_limit = limit);
    }

    /// The tunnel counts as open from this call, so before its client can know of it.
    pub(super) fn carry(
        &self,
        client: OnUpgrade,
        server: OnUpgrade,
    ) -> impl Future<Output = ()> + use<> {
        let orders = self.orders.subscribe();
        let cuts = orders.borrow().cuts;
        async move {
            let Ok((client, server)) = tokio::try_join!(client, server) else { return };
            let (from_client, to_client) = tokio::io::split(TokioIo::new(client));
            let (from_server, to_server) = tokio::io::split(TokioIo::new(server));
            let last_byte = watch::Sender::new(Instant::now());
            let up = async {
                // What the server has already sent must still arrive.
                let _ = pump(from_client, to_server, &last_byte).await;
                std::future::pending().await
            };
            tokio::select! {
                biased;
                () = doomed(orders, cuts, &last_byte) => {}
                _ = pump(from_server, to_client, &last_byte) => {}
                () = up => {}
            }
        }
    }
}

async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    last_byte: &watch::Sender<Instant>,
) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer).await {
        last_byte.send_replace(Instant::now());
        to.write_all(&buffer[..length]).await?;
        to.flush().await?;
    }
    to.shutdown().await
}

async fn doomed(
    mut orders: watch::Receiver<Orders>,
    cuts_at_start: usize,
    last_byte: &watch::Sender<Instant>,
) {
    loop {
        let Orders { cuts, idle_limit } = *orders.borrow_and_update();
        let silence = last_byte.borrow().elapsed();
        let left = idle_limit.map_or(Duration::MAX, |limit| limit.saturating_sub(silence));
        if cuts != cuts_at_start || left.is_zero() {
            return;
        }
        if let Ok(Err(_proxy_is_gone)) = tokio::time::timeout(left, orders.changed()).await {
            return;
        }
    }
}
