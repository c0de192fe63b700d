//! The CRDs and the objects of a namespace, just as a release left them.

use kube_tasks::names::digest;
use std::path::{Path, PathBuf};

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, GroupVersionKind, Patch};
use kube_tasks::http::{Method, UrlHttp};
use kube_tasks_testkit::{Cluster, Namespace};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub const PODTASK: &str = "podtask-operator";
pub const FLAGS: [&str; 2] = ["--allow-exec", "--allow-jobs"];
const KINDS: &str = "serviceaccounts,roles,rolebindings,statefulsets,controllerrevisions,pods,\
                     deployments,replicasets,jobs,leases,\
                     configmaps,podtasks,podtaskschedules,errands,batches";
/// The name of the namespace and the port of the pods, which alone differ from run to run.
const RECORDED: (&str, u16) = ("recorded-namespace", 8080);

pub struct Recording(PathBuf);

/// The objects of a namespace, but for the Deployment of its operator and what every namespace has.
pub async fn objects(cluster: &Cluster, namespace: &Namespace) -> Vec<Value> {
    let crds = kube::Api::<CustomResourceDefinition>::all(namespace.client());
    let has_output = crds.get_metadata_opt("taskoutputs.kube-tasks.io").await.unwrap().is_some();
    let kinds = [KINDS, if has_output { ",taskoutputs" } else { "" }].concat();
    let mut get = cluster.kubectl();
    let output =
        get.args(["get", &kinds, "-o=json", "-n", namespace.name()]).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    let mut list: Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut all: Vec<Value> = serde_json::from_value(list["items"].take()).unwrap();
    all.retain(|object| {
        let metadata = &object["metadata"];
        let (name, kind) = (metadata["name"].as_str().unwrap(), object["kind"].as_str().unwrap());
        let is_operator =
            name.starts_with(PODTASK) && ["Deployment", "ReplicaSet", "Pod"].contains(&kind);
        !is_operator && !["default", "kube-root-ca.crt"].contains(&name)
    });
    all
}

fn moved(objects: &[Value], from: (&str, u16), to: (&str, u16)) -> Vec<Value> {
    let mut text = json!(objects).to_string().replace(from.0, to.0);
    // A pool knows its controllers by their namespaces.
    text = text.replace(&digest(from.0), &digest(to.0));
    // In a ledger the quotes are escaped.
    for key in [r#""port":"#, r#""port\":"#] {
        text = text.replace(&format!("{key}{}", from.1), &format!("{key}{}", to.1));
    }
    serde_json::from_str(&text).unwrap()
}

impl Recording {
    pub fn of(release: &str) -> Self {
        Self(Path::new(env!("CARGO_MANIFEST_DIR")).join("releases").join(release))
    }

    pub fn save(&self, crds: &[CustomResourceDefinition], objects: &[Value], at: (&str, u16)) {
        let mut objects = moved(objects, at, RECORDED);
        for object in &mut objects {
            object["metadata"].as_object_mut().unwrap().remove("resourceVersion");
        }
        std::fs::create_dir(&self.0).expect("a release is recorded once");
        self.write("crds.jsonl", crds);
        self.write("objects.jsonl", &objects);
    }

    pub fn crds(&self) -> Vec<CustomResourceDefinition> {
        self.read("crds.jsonl")
    }

    /// Goes past the API server, which would give each object a new UID.
    pub async fn load(&self, cluster: &Cluster, namespace: &Namespace, port: u16) -> Vec<Value> {
        let objects = moved(&self.read("objects.jsonl"), RECORDED, (namespace.name(), port));
        // A ReplicaSet or a Job that is seen before its pods would make others.
        let is_early = |it: &&Value| {
            let owner = &it["metadata"]["ownerReferences"][0]["kind"];
            it["kind"] == "Pod" && (owner == "ReplicaSet" || owner == "Job")
        };
        let mut early = Vec::from_iter(objects.iter().filter(is_early).cloned());
        for pod in &mut early {
            pod["metadata"]["ownerReferences"] = json!([]);
            pod["metadata"]["finalizers"] = json!([]);
        }
        store(cluster, namespace, &early).await;
        store(cluster, namespace, &objects).await;
        // All have one revision, so a watch that breaks among them never gets the rest.
        let touch = Patch::Merge(json!({"metadata": {"annotations": {"loaded": "true"}}}));
        let pods = namespace.api::<Pod>();
        for pod in objects.iter().filter(|it| it["kind"] == "Pod") {
            // Its controller may have deleted it by now.
            _ = pods
                .patch(pod["metadata"]["name"].as_str().unwrap(), &Default::default(), &touch)
                .await;
        }
        objects
    }

    fn write(&self, file: &str, items: &[impl Serialize]) {
        let lines: Vec<_> = items.iter().map(|item| json!(item).to_string() + "\n").collect();
        std::fs::write(self.0.join(file), lines.concat()).unwrap();
    }

    fn read<T: DeserializeOwned>(&self, file: &str) -> Vec<T> {
        let text = std::fs::read_to_string(self.0.join(file)).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

async fn store(cluster: &Cluster, namespace: &Namespace, objects: &[Value]) {
    let puts = objects.iter().map(|object| {
        let [version, kind, name] =
            [&object["apiVersion"], &object["kind"], &object["metadata"]["name"]]
                .map(|text| text.as_str().unwrap());
        let custom = version.strip_suffix("/v1").filter(|it| it.ends_with("kube-tasks.io"));
        let group = custom.map(|group| format!("{group}/")).unwrap_or_default();
        let plural = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", kind)).plural;
        let key = format!("/registry/{group}{plural}/{}/{name}", namespace.name());
        let [key, value] = [key, object.to_string()].map(|text| ByteString(text.into()));
        json!({"requestPut": {"key": key, "value": value}})
    });
    // etcd takes 128 operations in a transaction, but transactions can be nested.
    let puts = Vec::from_iter(puts);
    let parts = puts.chunks(100).map(|part| json!({"requestTxn": {"success": part}}));
    let (http, transaction) = (UrlHttp::new(), json!({"success": Vec::from_iter(parts)}));
    let request = http.request(Method::POST, format!("{}/v3/kv/txn", cluster.etcd_url()));
    request.json(&transaction).send().await.unwrap().error_for_status().unwrap();
}

/// The object of this kind and name, or null.
pub fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let is_it = |object: &&Value| object["kind"] == kind && object["metadata"]["name"] == name;
    objects.iter().find(is_it).unwrap_or(&Value::Null)
}

/// Waits until the objects of the namespace satisfy `holds`.
pub async fn until(
    cluster: &Cluster,
    namespace: &Namespace,
    what: &str,
    holds: impl Fn(&[Value]) -> bool,
) -> Vec<Value> {
    let look = || async { Some(objects(cluster, namespace).await).filter(|all| holds(all)) };
    let Ok(found) = kube_tasks_testkit::eventually(what, look).await else {
        let mut ours = objects(cluster, namespace).await;
        ours.retain(|it| {
            let is_down =
                it["kind"] == "Pod" && it["status"]["containerStatuses"][0]["ready"] != true;
            is_down || it["apiVersion"].as_str().unwrap().contains("kube-tasks.io")
        });
        let statuses =
            ours.iter().map(|it| format!("{} {}\n", it["metadata"]["name"], it["status"]));
        panic!("waited in vain for {what}:\n{}", String::from_iter(statuses));
    };
    found
}
