//! What runs on the real node. The scenarios share one, because it takes seconds to start.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::AttachParams;
use kube::{Api, ResourceExt};
use kube_tasks_testkit::{Binary, Cluster, Namespace, RealNode, eventually};
use serde_json::json;
use tokio::io::AsyncReadExt;

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn real_node_runs_containers() -> Result<()> {
    RealNode::run(async |node| {
        let cluster = node.cluster();
        let namespace = cluster.namespace("containers").await?;
        let idle = async {
            namespace.stateful_set("idle", 1).create().await?;
            exec_reports_output_and_exit_code(&namespace.api()).await?;
            exec_goes_through_the_fault_proxy(cluster, &namespace).await
        };
        tokio::try_join!(
            idle,
            pods_serve_and_keep_address_and_data(node, &namespace),
            a_job_completes_in_an_imported_image(node, &namespace),
        )?;
        Ok(())
    })
    .await
}

/// The output, and the exit code if one arrived.
async fn exec(pods: &Api<Pod>, pod: &str, script: &str) -> Result<(String, Option<i32>)> {
    let params = AttachParams::default().stderr(false);
    let mut process = pods.exec(pod, ["sh", "-c", script], &params).await?;
    let status = process.take_status().context("no status")?;
    let mut output = String::new();
    process.stdout().context("no stdout")?.read_to_string(&mut output).await?;
    let code = status.await.map(serde_json::to_value).transpose()?.and_then(|status| {
        let code = status["details"]["causes"][0]["message"].as_str();
        if status["status"] == "Success" { Some(0) } else { code?.parse().ok() }
    });
    Ok((output, code))
}

async fn exec_reports_output_and_exit_code(pods: &Api<Pod>) -> Result<()> {
    assert_eq!(exec(pods, "idle-0", "hostname; exit 3").await?, ("idle-0\n".into(), Some(3)));
    let (output, code) = exec(pods, "idle-0", "head -c 5000000 /dev/zero").await?;
    assert_eq!((output.len(), code), (5_000_000, Some(0)));
    Ok(())
}

async fn exec_goes_through_the_fault_proxy(cluster: &Cluster, namespace: &Namespace) -> Result<()> {
    let proxy = cluster.proxy().await?;
    let (pods, tunnels) = (Api::namespaced(proxy.client(), namespace.name()), proxy.tunnels());
    let open = async |count| {
        let what = format!("{count} open tunnels");
        eventually(&what, || async { (tunnels.open_count() == count).then_some(()) }).await
    };
    exec_reports_output_and_exit_code(&pods).await?;
    let request = proxy.requests().remove(0);
    assert_eq!((request.subresource.as_deref(), request.code), (Some("exec"), Some(101)));
    open(0).await?;

    let cut = async { anyhow::Ok(open(1).await.map(|()| tunnels.cut())?) };
    let ((_, code), ()) = tokio::try_join!(exec(&pods, "idle-0", "sleep 30"), cut)?;
    assert_eq!(code, None);

    let (limit, start) = (Duration::from_secs(2), Instant::now());
    tunnels.set_idle_limit(Some(limit));
    let silent = async {
        assert_eq!(exec(&pods, "idle-0", "sleep 30").await?.1, None);
        assert!(start.elapsed() >= limit);
        Ok(())
    };
    let chatty = exec(&pods, "idle-0", "for i in $(seq 25); do echo; sleep 0.1; done");
    assert_eq!(tokio::try_join!(chatty, silent)?.0.1, Some(0));
    Ok(open(0).await?)
}

async fn pods_serve_and_keep_address_and_data(node: &RealNode, ns: &Namespace) -> Result<()> {
    let address = node.reserve_address(ns, "web-0")?;
    let serve = "echo started >>/data/$HOSTNAME; trap exit TERM; httpd -f -p 80 -h /data & wait";
    ns.stateful_set("web", 2)
        .container("command", ["sh", "-c", serve])
        .container("readinessProbe", json!({"tcpSocket": {"port": 80}, "periodSeconds": 1}))
        .host_path(node.cluster().dir().join("web"), "/data")
        .create()
        .await?;
    let pods = ns.api::<Pod>();
    let from_peer = format!("timeout 10 wget -q -O - http://{address}/web-0");
    assert_eq!(exec(&pods, "web-1", &from_peer).await?.0, "started\n");

    let old = pods.get("web-0").await?.uid();
    pods.delete("web-0", &Default::default()).await?;
    eventually("a Ready successor", || async {
        let pod = pods.get("web-0").await.ok().filter(|pod| pod.uid() != old)?;
        pod.status?.container_statuses?.first()?.ready.then_some(())
    })
    .await?;
    assert_eq!(exec(&pods, "web-1", &from_peer).await?.0, "started\nstarted\n");
    tokio::net::TcpStream::connect((address, 80)).await?;

    let path = format!("/api/v1/namespaces/{}/pods/web-1:80/proxy/web-1", ns.name());
    let page = ns.client().request_text(http::Request::get(path).body(Vec::new())?).await?;
    assert_eq!(page, "started\n");
    Ok(())
}

async fn a_job_completes_in_an_imported_image(node: &RealNode, ns: &Namespace) -> Result<()> {
    let dynamic = node.import_image("dynamic", &["/bin/sh"]).await;
    let refusal = format!("{:#}", anyhow::Error::from(dynamic.err().context("sh was accepted")?));
    assert!(refusal.contains("/bin/sh: not a statically linked"), "{refusal}");

    let image = node.import_image("etcd", &[Binary::Etcd.path().await?]).await?;
    let job = json!({
        "metadata": {"name": "version"},
        "spec": {"template": {"spec": {
            "restartPolicy": "Never",
            "containers": [{"name": "main", "image": image, "command": ["etcd", "--version"]}],
        }}},
    });
    let jobs = ns.api::<Job>();
    jobs.create(&Default::default(), &serde_json::from_value(job)?).await?;
    eventually("the Job's end", || async {
        jobs.get("version").await.ok()?.status?.completion_time
    })
    .await?;
    let logs =
        node.cluster().kubectl().args(["logs", "job/version", "-n", ns.name()]).output().await?;
    assert!(logs.stdout.starts_with(b"etcd Version"), "{logs:?}");
    Ok(())
}
