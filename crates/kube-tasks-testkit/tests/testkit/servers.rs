//! Real servers behind simulated pods.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks_testkit::{
    Binary, Cluster, Namespace, PodServer, ServerProgram, eventually, free_addresses, free_ports,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

struct Etcd {
    program: PathBuf,
    clients: SocketAddr,
    peers: SocketAddr,
}

impl ServerProgram for Etcd {
    async fn command(&self, _: &Pod) -> io::Result<Command> {
        let mut etcd = Command::new(&self.program);
        etcd.env_clear().args([
            format!("--listen-client-urls=http://{}", self.clients),
            format!("--advertise-client-urls=http://{}", self.clients),
            format!("--listen-peer-urls=http://{}", self.peers),
        ]);
        Ok(etcd)
    }

    async fn is_ready(&self, _: &Pod) -> bool {
        let answer = post(self.clients, "range", r#"{"key": "a2V5"}"#).await;
        answer.is_ok_and(|answer| answer.contains("revision"))
    }
}

async fn post(etcd: SocketAddr, verb: &str, body: &str) -> Result<String> {
    let (mut stream, mut answer) = (TcpStream::connect(etcd).await?, String::new());
    let head = format!("POST /v3/kv/{verb} HTTP/1.0\r\nContent-Length: {}", body.len());
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await?;
    stream.read_to_string(&mut answer).await?;
    Ok(answer)
}

#[tokio::test]
async fn a_restart_of_the_pod_restarts_its_server_and_keeps_the_data() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let namespace = cluster.namespace("servers").await?;
    let ([ip], [client, peer]) = (free_addresses(), free_ports()?);
    let (clients, program) = (SocketAddr::from((ip, client)), Binary::Etcd.path().await?);
    let etcd = Etcd { program, clients, peers: (ip, peer).into() };
    let pod = namespace.pod("db-0");
    let server = pod.serve(ip, cluster.dir().join(namespace.name()), etcd).await?;
    assert!(server.process().is_none());

    namespace.stateful_set("db", 1).create().await?;
    let (old_pod, old_process) = (pod.ready().await?, server.process().context("no process")?);
    post(clients, "put", r#"{"key": "a2V5", "value": "a2VwdA=="}"#).await?;

    namespace.api::<Pod>().delete("db-0", &Default::default()).await?;
    let new_pod = pod.ready().await?;
    assert_ne!(new_pod.uid(), old_pod.uid());
    assert_eq!(new_pod.status.and_then(|status| status.pod_ip), Some(ip.to_string()));
    assert!(old_process.try_wait()?.is_some());
    let new_process = server.process().context("no process")?;
    assert_ne!(new_process.id(), old_process.id());
    assert!(post(clients, "range", r#"{"key": "a2V5"}"#).await?.contains("a2VwdA=="));
    assert!(server.log()?.contains("received terminated signal"), "{}", server.log()?);

    drop(server);
    assert!(new_process.try_wait()?.is_some());
    Ok(())
}

/// Ignores `SIGTERM`, and is Ready while its directory has the file `ready`. It cannot start while
/// that has the file `broken`.
struct Stubborn(PathBuf);

impl ServerProgram for Stubborn {
    async fn command(&self, _: &Pod) -> io::Result<Command> {
        let mut shell = Command::new(if self.0.join("broken").exists() { "/none" } else { "sh" });
        shell.args(["-c", "trap '' TERM; touch ready; exec sleep 600"]);
        Ok(shell)
    }

    async fn is_ready(&self, _: &Pod) -> bool {
        self.0.join("ready").exists()
    }
}

async fn stubborn(grace: u32) -> Result<(Namespace, PodServer, PathBuf)> {
    let cluster = Cluster::shared().await?;
    let namespace = cluster.namespace("servers").await?;
    let ([ip], dir) = (free_addresses(), cluster.dir().join(namespace.name()));
    let server = namespace.pod("db-0").serve(ip, &dir, Stubborn(dir.clone())).await?;
    let set = namespace.stateful_set("db", 1);
    set.pod_spec("terminationGracePeriodSeconds", grace).create().await?;
    Ok((namespace, server, dir))
}

async fn until(namespace: &Namespace, ready: bool, restarts: i32) -> Result<()> {
    let shows = || async {
        let pod = namespace.api::<Pod>().get("db-0").await.ok()?;
        let container = pod.status?.container_statuses?.pop()?;
        (container.ready == ready && container.restart_count == restarts).then_some(())
    };
    Ok(eventually(&format!("ready={ready} after {restarts} restarts"), shows).await?)
}

#[tokio::test]
async fn the_pod_follows_the_check_and_a_server_that_dies_starts_again() -> Result<()> {
    let (namespace, server, dir) = stubborn(30).await?;
    std::fs::remove_file(dir.join("ready"))?;
    until(&namespace, false, 0).await?;
    namespace.pod("db-0").release().await?;
    assert!(!namespace.pod("db-0").serves().await?);
    std::fs::write(dir.join("ready"), "")?;
    until(&namespace, true, 0).await?;

    std::fs::write(dir.join("broken"), "")?;
    server.process().context("no process")?.kill()?;
    until(&namespace, false, 1).await?;
    eventually("the error", || async { server.log().ok()?.find("start /none") }).await?;
    std::fs::remove_file(dir.join("broken"))?;
    until(&namespace, true, 1).await
}

#[tokio::test]
async fn a_deleted_pod_stays_until_its_server_is_killed_after_the_grace() -> Result<()> {
    let (namespace, server, _) = stubborn(2).await?;
    let (pods, process) = (namespace.api::<Pod>(), server.process().context("no process")?);
    let (old, deleted) = (pods.get("db-0").await?.uid(), std::time::Instant::now());
    pods.delete("db-0", &Default::default()).await?;
    let successor = || async { pods.get("db-0").await.ok().filter(|pod| pod.uid() != old) };
    eventually("the successor", successor).await?;
    assert!(process.try_wait()?.is_some() && deleted.elapsed().as_secs() >= 2);
    Ok(())
}
