use k8s_openapi::api::core::v1::Pod;
use kube_tasks::http::{ErrorKind, PodHttp};
use kube_tasks::{Attempt, Work};
use kube_tasks_testkit::RealNode;
use serde_json::json;

use super::Scene;

const SERVER: &str = r#"
mkdir /data/cgi-bin
cat >/data/cgi-bin/note <<'END'
#!/bin/sh
echo "$REQUEST_METHOD $QUERY_STRING $(head -c $CONTENT_LENGTH)" >>/data/requests
printf 'Content-Type: text/plain\r\n\r\nnoted'
END
cat >/data/cgi-bin/break <<'END'
#!/bin/sh
printf 'HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n200000\r\n'
head -c 2097152 /dev/zero
printf '\r\n'
END
chmod +x /data/cgi-bin/note /data/cgi-bin/break
exec httpd -f -p 80 -h /data
"#;

pub async fn reaches_a_pod(node: &RealNode) {
    let (scene, data) = (Scene::on(node.cluster()).await, node.cluster().dir().join("web"));
    let set = scene.namespace.stateful_set("db", 1).label("fleet", "db").port("admin", 80);
    set.container("command", ["sh", "-c", SERVER])
        .container("readinessProbe", json!({"tcpSocket": {"port": 80}, "periodSeconds": 1}))
        .host_path(&data, "/data")
        .create()
        .await
        .unwrap();
    let _operator = scene.run(Work::per_pod(|pod: Pod, attempt: Attempt| async move {
        let http = PodHttp::builder().port("admin").via_api_server(attempt.client().clone());
        let http = http.build()?;
        let request = http.post(&pod, "/cgi-bin/note").query("table", "a&b").body("full");
        assert_eq!(request.send().await?.error_for_status()?.text()?, "noted");
        let broken = http.post(&pod, "/cgi-bin/break").send().await;
        assert_eq!(broken.unwrap_err().kind(), ErrorKind::Interrupted);
        Ok(())
    }));
    scene.submit("t", json!({})).await;
    scene.succeeded("t").await;
    assert_eq!(std::fs::read_to_string(data.join("requests")).unwrap(), "POST table=a%26b full\n");
    let requests = scene.proxy.requests();
    let proxied = requests.iter().filter(|request| request.subresource.as_deref() == Some("proxy"));
    assert_eq!(proxied.count(), 2);
}
