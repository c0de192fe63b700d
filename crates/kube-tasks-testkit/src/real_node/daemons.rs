//! Starts containerd, the kubelet and the scheduler.

use std::path::Path;

use k8s_openapi::api::core::v1::Node;
use kube::Api;
use serde_json::json;
use tokio::process::Command;

use super::image::Contents;
use super::runtime::Runtime;
use super::{RealNode, image, network, state, write};
use crate::cluster::Component;
use crate::endpoint::direct_command;
use crate::{Binary, Cluster, Error, Result};

const SOCKET: &str = "/run/containerd/containerd.sock";
const NAME: &str = "testkit";

#[derive(Debug)]
pub(super) struct Daemons {
    _kubelet: Component,
    _scheduler: Component,
    _containerd: Component,
}

impl Daemons {
    pub(super) async fn start(containerd: Component, cluster: &Cluster) -> Result<Self> {
        let mut command = cluster.command(Binary::Scheduler.path().await?);
        command.arg("--kubeconfig").arg(cluster.kubeconfig());
        command.args(["--leader-elect=false", "--secure-port=0"]);
        let scheduler = Component::spawn_in("kube-scheduler", &mut command, cluster.dir())?;

        write(&state("kubelet.json"), kubelet_config())?;
        let mut command = cluster.command(Binary::Kubelet.path().await?);
        command.arg("--kubeconfig").arg(cluster.kubeconfig());
        command.arg("--config").arg(state("kubelet.json"));
        command.arg("--root-dir").arg(state("kubelet"));
        command.arg("--cert-dir").arg(state("kubelet-certificates"));
        command
            .args([format!("--node-ip={}", network::NODE), format!("--hostname-override={NAME}")]);
        let kubelet = Component::spawn_in("kubelet", &mut command, cluster.dir())?;

        let nodes = Api::<Node>::all(cluster.client()?);
        let ready = || async { nodes.get(NAME).await.is_ok_and(is_ready) };
        kubelet.wait_until(&[&containerd, &scheduler], ready).await?;
        Ok(Self { _kubelet: kubelet, _scheduler: scheduler, _containerd: containerd })
    }
}

/// Returns once it has the busybox image, which is also that of every pod's sandbox.
pub(super) async fn containerd(runtime: &Runtime) -> Result<Component> {
    write(&state("containerd.toml"), containerd_config())?;
    let mut command = direct_command(&runtime.containerd);
    command.arg("--config").arg(state("containerd.toml")).env("PATH", &runtime.path);
    let containerd = Component::spawn_in("containerd", &mut command, &state(""))?;
    let serving = || async { tokio::net::UnixStream::connect(SOCKET).await.is_ok() };
    containerd.wait_until(&[], serving).await?;
    import(runtime, RealNode::BUSYBOX, Contents::default()).await?;
    Ok(containerd)
}

pub(super) async fn import(runtime: &Runtime, image: &str, contents: Contents) -> Result<()> {
    let (reference, busybox) = (image.to_owned(), runtime.busybox.clone());
    let save = move || {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, image::archive(&reference, &busybox, &contents)?).map(|()| file)
    };
    let file = tokio::task::spawn_blocking(save).await.map_err(Error::background)?;
    let file = file.map_err(Error::io(format!("build image {image}")))?;

    import_archive(runtime, file.path()).await
}

pub(super) async fn import_archive(runtime: &Runtime, file: &Path) -> Result<()> {
    let mut ctr = Command::from(direct_command(&runtime.ctr));
    ctr.args(["--address", SOCKET, "--namespace=k8s.io", "images", "import"]).arg(file);
    let output = ctr.kill_on_drop(true).output().await.map_err(Error::io("start ctr"))?;
    if output.status.success() {
        return Ok(());
    }
    let problem = String::from_utf8_lossy(&output.stderr);
    Err(Error::real_node(format!("{} was refused: {}", file.display(), problem.trim())))
}

fn is_ready(node: Node) -> bool {
    let conditions = node.status.and_then(|status| status.conditions).unwrap_or_default();
    conditions.iter().any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

fn containerd_config() -> String {
    format!(
        r#"version = 2
root = {root:?}
# This one would create a directory in /opt.
disabled_plugins = ["io.containerd.internal.v1.opt"]

[grpc]
address = {SOCKET:?}

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = {sandbox:?}
# The first would load a profile into the kernel. The others need rights that a CI container lacks.
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
cni.bin_dir = {plugins:?}
cni.conf_dir = {configs:?}
"#,
        root = state("containerd"),
        sandbox = RealNode::BUSYBOX,
        plugins = state(network::PLUGIN_DIR),
        configs = state(network::CONFIG_DIR),
    )
}

fn kubelet_config() -> String {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{SOCKET}"),
        "volumePluginDir": state("volume-plugins"),
        // Only the test can reach this address.
        "address": network::NODE,
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "healthzPort": 0,
        // The machine is not the kubelet's to manage.
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "failCgroupV1": false,
        "failSwapOn": false,
        "makeIPTablesUtilChains": false,
        "oomScoreAdj": 0,
        // Nothing answers there, so look-ups fail at once. With no server, every pod gets warnings.
        "clusterDNS": ["127.0.0.1"],
        "resolvConf": "",
        // Nothing is evicted for the machine's sake, and an image cannot be pulled again.
        "localStorageCapacityIsolation": false,
        "evictionHard": {"memory.available": "0%"},
        "imageGCHighThresholdPercent": 100,
        "nodeStatusUpdateFrequency": "2s",
    })
    .to_string()
}
