//! The pods' network: one bridge, with no way out of the namespace.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::net::Ipv4Addr;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::{Mutex, PoisonError};

use serde_json::json;
use tokio::net::{TcpListener, TcpStream};

use super::runtime::{PLUGINS, Runtime};
use super::{state, write};
use crate::cluster::SERVICE_IP;
use crate::endpoint::direct_command;
use crate::{Error, Result};

pub(super) const BRIDGE: &str = "pods";
pub(super) const NODE: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 1);
pub(super) const PREFIX: u8 = 16;
pub(super) const PLUGIN_DIR: &str = "cni-plugins";
pub(super) const CONFIG_DIR: &str = "cni-config";
/// Above the range that `host-local` hands out.
const FIRST_RESERVED: Ipv4Addr = Ipv4Addr::new(10, 244, 128, 1);

/// The bridge plugin, told of the pod's reservation, which is a file beside it.
const ATTACH: &str = r#"#!/bin/sh
arg() { echo "$CNI_ARGS" | tr ';' '\n' | sed -n "s/^$1=//p"; }
reservation=${0%/*}/$(arg K8S_POD_NAMESPACE)_$(arg K8S_POD_NAME)
[ "$CNI_COMMAND" = ADD ] && [ -f "$reservation" ] && CNI_ARGS="$CNI_ARGS;$(cat "$reservation")"
exec "${0%/*}/bridge"
"#;

/// Gives the reserved address if there is one, and otherwise the next free one.
const ALLOCATE: &str = r#"#!/bin/sh
case $CNI_ARGS in *";IP="*) exec "${0%/*}/static" ;; esac
exec "${0%/*}/host-local"
"#;

#[derive(Debug)]
pub(super) struct Network {
    reserved: Mutex<HashMap<String, Ipv4Addr>>,
}

impl Network {
    pub(super) fn configure(runtime: &Runtime) -> Result<Self> {
        let config = json!({
            "cniVersion": "0.4.0",
            "name": "testkit",
            "plugins": [{
                "type": "attach",
                "bridge": BRIDGE,
                "ipam": {
                    "type": "allocate",
                    "dataDir": state("cni-leases"),
                    "routes": [{"dst": format!("{SERVICE_IP}/32")}],
                    "ranges": [[{
                        "subnet": format!("10.244.0.0/{PREFIX}"),
                        "gateway": NODE,
                        "rangeEnd": "10.244.127.254",
                    }]],
                },
            }],
        });
        let install = || {
            let (plugins, configs) = (state(PLUGIN_DIR), state(CONFIG_DIR));
            fs::create_dir(&plugins)?;
            for name in PLUGINS {
                symlink(runtime.plugins.join(name), plugins.join(name))?;
            }
            for (name, script) in [("attach", ATTACH), ("allocate", ALLOCATE)] {
                fs::write(plugins.join(name), script)?;
                fs::set_permissions(plugins.join(name), Permissions::from_mode(0o755))?;
            }
            fs::create_dir(&configs)?;
            fs::write(configs.join("testkit.conflist"), config.to_string())
        };
        install().map_err(Error::io("configure the pods' network"))?;
        Ok(Self { reserved: Mutex::default() })
    }

    pub(super) fn reserve(&self, namespace: &str, pod: &str) -> Result<Ipv4Addr> {
        let mut reserved = self.reserved.lock().unwrap_or_else(PoisonError::into_inner);
        let key = format!("{namespace}_{pod}");
        if let Some(address) = reserved.get(&key) {
            return Ok(*address);
        }
        let address = Ipv4Addr::from_bits(FIRST_RESERVED.to_bits() + reserved.len() as u32);
        // With a new hardware address, a successor is unreachable until its peers' ARP entries expire.
        let mac = address.octets().map(|octet| format!("{octet:02x}")).join(":");
        write(&state(PLUGIN_DIR).join(&key), format!("IP={address}/{PREFIX};MAC=02:00:{mac}"))?;
        reserved.insert(key, address);
        Ok(address)
    }
}

/// Does for the API server's Service what kube-proxy would, until the runtime ends.
pub(super) async fn forward_service(runtime: &Runtime, port: u16) -> Result<()> {
    let mut ip = tokio::process::Command::from(direct_command(&runtime.ip));
    ip.args(["address", "add", SERVICE_IP, "dev", BRIDGE]);
    ip.status().await.map_err(Error::io("start ip"))?;
    let listener = TcpListener::bind((SERVICE_IP, 443)).await;
    let listener = listener.map_err(Error::io("listen at the API server's Service"))?;
    tokio::spawn(async move {
        while let Ok((mut pod, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
                tokio::io::copy_bidirectional(&mut pod, &mut server).await
            });
        }
    });
    Ok(())
}
