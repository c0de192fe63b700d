use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::{Error, Result};

/// Loopback addresses for pods. This process gets none twice, and begins at a random one, so that
/// another is unlikely to get the same.
pub fn free_addresses<const N: usize>() -> [Ipv4Addr; N] {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| {
        let [a, b, ..] = RandomState::new().hash_one(()).to_le_bytes();
        Ipv4Addr::new(127, 2 + a % 200, b, 1).to_bits().into()
    });
    std::array::from_fn(|_| NEXT.fetch_add(1, Ordering::Relaxed).into())
}

/// Distinct loopback ports that were free a moment ago.
pub fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let mut ports = [0; N];
    // Each stays bound until all are chosen, so that none is chosen twice.
    let mut listeners = Vec::new();
    for port in &mut ports {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .map_err(Error::io("bind a loopback port"))?;
        *port = listener.local_addr().map_err(Error::io("bind a loopback port"))?.port();
        listeners.push(listener);
    }
    Ok(ports)
}
