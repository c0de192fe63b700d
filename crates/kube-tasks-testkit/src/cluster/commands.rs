//! The command lines of the control plane.

use std::path::Path;
use std::process::Command;

use super::credentials::Credentials;
use crate::endpoint::{Endpoint, direct_command};

pub(super) fn etcd(program: &Path, data: &Path, client_port: u16, peer_port: u16) -> Command {
    let mut command = direct_command(program);
    // etcd reads these as flags, and refuses to start if one repeats a flag.
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ETCD_"))
    {
        command.env_remove(name);
    }
    command.arg("--data-dir").arg(data).args([
        &format!("--listen-client-urls=http://127.0.0.1:{client_port}"),
        &format!("--advertise-client-urls=http://127.0.0.1:{client_port}"),
        &format!("--listen-peer-urls=http://127.0.0.1:{peer_port}"),
        &format!("--initial-advertise-peer-urls=http://127.0.0.1:{peer_port}"),
        &format!("--initial-cluster=default=http://127.0.0.1:{peer_port}"),
        "--unsafe-no-fsync",
    ]);
    command
}

pub(super) fn api_server(
    program: &Path,
    credentials: &Credentials,
    port: u16,
    etcd_port: u16,
    mounts_tokens: bool,
) -> Command {
    let mut command = direct_command(program);
    for (flag, file) in [
        ("--tls-cert-file", &credentials.certificate),
        ("--tls-private-key-file", &credentials.key),
        ("--service-account-key-file", &credentials.certificate),
        ("--service-account-signing-key-file", &credentials.key),
        ("--token-auth-file", &credentials.tokens),
    ] {
        command.arg(flag).arg(file);
    }
    command.args([
        &format!("--etcd-servers=http://127.0.0.1:{etcd_port}"),
        &format!("--secure-port={port}"),
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        // The default reconciler refuses a loopback address.
        "--endpoint-reconciler-type=none",
        "--authorization-mode=RBAC",
        // No DNS knows the node's name.
        "--kubelet-preferred-address-types=InternalIP",
        "--service-account-issuer=https://testkit.invalid",
        "--service-cluster-ip-range=10.96.0.0/16",
    ]);
    // The node need not wait for a taint to be lifted, nor most pods for a service account.
    let accounts = if mounts_tokens { "" } else { ",ServiceAccount" };
    command.arg(format!("--disable-admission-plugins=TaintNodesByCondition{accounts}"));
    command
}

pub(super) fn controller_manager(
    program: &Path,
    admin: &Endpoint,
    ca: &Path,
    simulated_pods: bool,
) -> Command {
    let mut command = direct_command(program);
    command.arg("--root-ca-file").arg(ca);
    command.arg("--kubeconfig").arg(&admin.kubeconfig);
    // Its default is a system directory, which it would try to create.
    command.arg("--flex-volume-plugin-dir").arg(admin.kubeconfig.with_file_name("volume-plugins"));
    command.args([
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=2000",
        "--kube-api-burst=4000",
        // With nobody to judge its heartbeats, the node stays healthy however starved the test is.
        "--controllers=*,-node-lifecycle-controller,-pod-garbage-collector-controller",
    ]);
    // The API server refuses their loopback addresses as endpoints, and these two would keep trying.
    if simulated_pods {
        command.arg("--controllers=-endpoints-controller,-endpointslice-controller");
    }
    command
}
