use std::net::{Ipv4Addr, TcpListener};

use crate::{Error, Result};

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
