//! An operator that serves some namespaces.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use kube_tasks::{Controller, Environment, Phase};
use kube_tasks_testkit::{Cluster, Process, eventually};
use serde_json::{Value, json};

use super::endpoints::{LISTEN, answer};
use crate::harness::{Chore, ELECTION, example};
use crate::kubectl::plugin::{Said, prints};
use crate::podtask::scene::{PROGRAM, Scene, get};

async fn ask(line: &str) -> Said {
    let mut command = example(Cluster::shared().await.unwrap(), PROGRAM);
    command.env_remove(ELECTION).args(line.split(' '));
    Said::by(command).await
}

/// Applies `manifests`, and runs the operator with the arguments and the rights of its pod.
async fn install(manifests: &str, home: &str) -> impl Fn(&str) -> Process + use<> {
    let cluster = Cluster::shared().await.unwrap();
    let file = cluster.dir().join(format!("{home}.yaml"));
    std::fs::write(&file, manifests).unwrap();
    let applied = cluster.kubectl().args(["apply", "-f"]).arg(&file).output().await.unwrap();
    assert!(applied.status.success(), "{applied:?}");
    let deployments = Api::<Deployment>::namespaced(cluster.client().unwrap(), home);
    let pod = deployments.get(PROGRAM).await.unwrap().spec.unwrap().template.spec.unwrap();
    let mut args = pod.containers[0].args.clone().unwrap();
    args.retain(|it| !it.starts_with("--listen"));
    let kubeconfig = cluster.service_account_kubeconfig(home, PROGRAM).await.unwrap();
    move |name| {
        let mut command = example(cluster, PROGRAM);
        command.env_remove(ELECTION).env("KUBECONFIG", &kubeconfig).args(&args).arg(LISTEN);
        Process::spawn(&mut command, file.with_extension(name)).unwrap()
    }
}

#[tokio::test]
async fn a_namespace_that_is_deleted_stops_neither_the_leader_nor_its_readiness() {
    let (cluster, scene) = (Cluster::shared().await.unwrap(), Scene::new(1, &[]).await);
    let (first, home) =
        tokio::try_join!(cluster.namespace("a"), cluster.namespace("home")).unwrap();
    let (first, second, home) = (first.name(), scene.namespace.name(), home.name());
    let line = format!("manifests -n {first} -n {second} --install-namespace {home}");
    let start = install(&ask(&line).await.out, home).await;
    let namespaces = Api::<Namespace>::all(cluster.client().unwrap());
    namespaces.delete(first, &Default::default()).await.unwrap();
    let is_gone = || async { namespaces.get_opt(first).await.unwrap().is_none().then_some(()) };
    eventually("the namespace to go", is_gone).await.unwrap();

    let operator = start("log");
    scene.run("t", json!({"jobs": [get("/")]}), Phase::Succeeded).await;
    prints(&operator, &format!("cannot watch /apis/kube-tasks.io/v1/namespaces/{first}/")).await;
    answer(&operator, "/readyz", 200, &["ok"]).await;
}

#[tokio::test]
async fn an_operator_that_is_moved_to_another_namespace_leads_there() {
    let (cluster, scene) = (Cluster::shared().await.unwrap(), Scene::new(1, &[]).await);
    let home = cluster.namespace("moved").await.unwrap();
    let printed = ask(&format!("manifests -n {}", scene.namespace.name())).await.out;
    // Like kustomize, this changes the objects' namespace and no argument.
    let moved = printed.replace("namespace: default", &format!("namespace: {}", home.name()));
    let _operator = install(&moved, home.name()).await("log");
    scene.run("t", json!({"jobs": [get("/")]}), Phase::Succeeded).await;

    for (flags, is_pinned) in [("", false), (" --lease-namespace locks", true)] {
        let objects: Vec<Value> =
            serde_saphyr::from_multiple(&ask(&format!("manifests{flags}")).await.out).unwrap();
        assert_eq!(json!(objects).to_string().contains("--lease-namespace"), is_pinned);
    }
}

#[tokio::test]
async fn no_namespace_never_means_all() {
    for flag in ["namespace", "install-namespace", "lease-namespace", "lease-name", "image"] {
        let said = ask(&format!("manifests --{flag}=")).await;
        assert!(said.code == 2 && said.err.contains(flag), "{flag}: {}", said.err);
    }
    // Its own cluster, since an operator of all namespaces would run the tasks of other tests.
    let cluster = Cluster::builder().start().await.unwrap();
    for namespaces in [&[][..], &["a", ""]] {
        let environment =
            Environment::new(cluster.client().unwrap()).namespaces(namespaces.to_vec());
        environment.shut_down();
        let error = Controller::<Chore>::new().run(environment).await.unwrap_err();
        assert!(error.to_string().contains("namespaces"), "{error}");
    }
}
