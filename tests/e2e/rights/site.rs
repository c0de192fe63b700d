use std::ops::Deref;
use std::path::PathBuf;

use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PostParams};
use kube::config::Kubeconfig;
use kube::{Api, Client, Config};
use kube_tasks_testkit::{Cluster, Namespace, eventually};
use serde_json::{Value, json};

use crate::harness::Installed;
use crate::kubectl::plugin::Plugin;
use crate::podtask::scene::{PROGRAM, Scene, get};

/// A StatefulSet `db`, and an installation whose policy is in force. The operator is not started.
pub struct Site(Scene);

pub struct User {
    pub name: String,
    pub client: Client,
    kubeconfig: PathBuf,
    namespace: String,
}

impl Deref for Site {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.0
    }
}

pub fn kind(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("kube-tasks.io", "v1", kind))
}

/// A PodTask on `db`.
pub fn task(name: &str, mut spec: Value) -> DynamicObject {
    spec["target"] = json!({"kind": "StatefulSet", "name": "db"});
    DynamicObject::new(name, &kind("PodTask")).data(json!({ "spec": spec }))
}

/// A yearly schedule of such tasks.
pub fn schedule(name: &str, spec: Value) -> DynamicObject {
    let spec = json!({"schedule": "@yearly", "template": task("", spec).data["spec"]});
    DynamicObject::new(name, &kind("PodTaskSchedule")).data(json!({ "spec": spec }))
}

impl Site {
    pub async fn new(replicas: u16, flags: &[&str], options: &[&str]) -> Self {
        let (mut scene, cluster) = (Scene::new(replicas, flags).await, Cluster::shared().await);
        scene.installed =
            Installed::with_options(cluster.unwrap(), &scene.namespace, PROGRAM, flags, options)
                .await;
        let prober = User::new(&scene.namespace, "prober", &["create podtasks"]).await;
        let probers = User::new(&scene.namespace, "probers", &["create podtaskschedules"]).await;
        let spec = json!({"jobs": [get("/")]});
        for (user, mut forged) in
            [(prober, task("p", spec.clone())), (probers, schedule("p", spec))]
        {
            forged.metadata.annotations =
                Some([("kube-tasks.io/triggered-by".into(), "nobody".into())].into());
            let refused = || async { user.try_out(&forged).await.err() };
            eventually("the policy to be in force", refused).await.unwrap();
        }
        Self(scene)
    }

    pub async fn user(&self, name: &str, rights: &[&str]) -> User {
        User::new(&self.namespace, name, rights).await
    }
}

/// Reads `get,list secrets` or `get secrets db`.
fn rule(right: &str) -> Value {
    let words: Vec<_> = right.split(' ').collect();
    let group = match words[1] {
        "jobs" => "batch",
        "leases" => "coordination.k8s.io",
        "chores" => "test.kube-tasks.io",
        "podtasks" | "podtaskschedules" | "pools" | "taskoutputs" => "kube-tasks.io",
        _ => "",
    };
    let verbs: Vec<_> = words[0].split(',').collect();
    json!({"apiGroups": [group], "resources": [words[1]], "verbs": verbs, "resourceNames": words[2..]})
}

impl User {
    pub async fn new(namespace: &Namespace, name: &str, rights: &[&str]) -> Self {
        let rules: Vec<_> = rights.iter().map(|right| rule(right)).collect();
        let role = json!({"metadata": {"name": name}, "rules": rules});
        let role: Role = serde_json::from_value(role).unwrap();
        namespace.api().create(&Default::default(), &role).await.unwrap();
        Self::bound(namespace, name, ("Role", name), &rules[0]).await
    }

    /// With one of Kubernetes' own roles, each of which may list pods.
    pub async fn built_in(namespace: &Namespace, role: &str) -> Self {
        Self::bound(namespace, role, ("ClusterRole", role), &rule("list pods")).await
    }

    async fn bound(namespace: &Namespace, name: &str, role: (&str, &str), rule: &Value) -> Self {
        let binding: RoleBinding = serde_json::from_value(json!({
            "metadata": {"name": name},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role.0, "name": role.1},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace.name()}],
        }))
        .unwrap();
        namespace.api().create(&Default::default(), &binding).await.unwrap();
        let (cluster, namespace) = (Cluster::shared().await.unwrap(), namespace.name().to_owned());
        let kubeconfig = cluster.service_account_kubeconfig(&namespace, name).await.unwrap();
        let file = Kubeconfig::read_from(&kubeconfig).unwrap();
        let config = Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap();
        let client = Client::try_from(config).unwrap();

        let review: SelfSubjectAccessReview =
            serde_json::from_value(json!({"spec": {"resourceAttributes": {
                "namespace": namespace, "group": rule["apiGroups"][0],
                "resource": rule["resources"][0], "verb": rule["verbs"][0],
            }}}))
            .unwrap();
        let holds = || async {
            let answer = Api::all(client.clone()).create(&Default::default(), &review).await;
            answer.unwrap().status.filter(|status| status.allowed)
        };
        eventually("the user's rights", holds).await.unwrap();
        let name = format!("system:serviceaccount:{namespace}:{name}");
        Self { name, client, kubeconfig, namespace }
    }

    pub fn api(&self, kind: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.namespace, kind)
    }

    pub async fn plugin(&self, namespace: &Namespace) -> Plugin<'static> {
        Plugin::shared(namespace).await.through(&self.kubeconfig)
    }

    /// An error is the message of a 403.
    pub async fn create(&self, object: &DynamicObject) -> Result<(), String> {
        self.post(object, PostParams::default()).await
    }

    /// Like `create`, as a dry run.
    pub async fn try_out(&self, object: &DynamicObject) -> Result<(), String> {
        self.post(object, PostParams { dry_run: true, ..Default::default() }).await
    }

    async fn post(&self, object: &DynamicObject, params: PostParams) -> Result<(), String> {
        let gvk = GroupVersionKind::try_from(object.types.as_ref().unwrap()).unwrap();
        verdict(self.api(&ApiResource::from_gvk(&gvk)).create(&params, object).await)
    }

    pub async fn patch(&self, kind: &ApiResource, name: &str, patch: Value) -> Result<(), String> {
        verdict(self.api(kind).patch(name, &Default::default(), &Patch::Merge(patch)).await)
    }
}

fn verdict(answer: kube::Result<DynamicObject>) -> Result<(), String> {
    match answer {
        Err(kube::Error::Api(status)) if status.code == 403 => Err(status.message),
        Err(other) => panic!("{other}"),
        Ok(_) => Ok(()),
    }
}

/// A merge patch of these annotations, whose keys lack their prefix.
pub fn annotating(annotations: Value) -> Value {
    let all = annotations.as_object().unwrap().iter();
    let all: Value = all.map(|(key, it)| (format!("kube-tasks.io/{key}"), it.clone())).collect();
    json!({"metadata": {"annotations": all}})
}

#[track_caller]
pub fn refused(verdict: Result<(), String>, cause: &str) {
    assert!(verdict.as_ref().is_err_and(|why| why.contains(cause)), "{cause}: {verdict:?}");
}
