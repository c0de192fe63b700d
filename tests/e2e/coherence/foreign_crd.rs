//! On a CRD that is upstream's, and so differs from the one that `crds` prints.

use kube::ResourceExt;
use kube_tasks_testkit::{Cluster, Process};
use serde_json::{Value, json};

use super::scene::{Scene, condition};
use crate::harness::{example, printed_crds};
use crate::kubectl::plugin::prints;

/// A cluster in which the schema of each resource's spec was changed by `edit`.
async fn cluster_with(program: &str, edit: impl Fn(&mut Value)) -> Cluster {
    let cluster = Cluster::builder().start().await.unwrap();
    for crd in printed_crds(&cluster, program) {
        let mut edited = json!(crd);
        edit(&mut edited["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]);
        let installed = cluster.install_crd(serde_json::from_value(edited).unwrap()).await;
        installed.unwrap_or_else(|error| panic!("{}: {error}", crd.name_any()));
    }
    cluster
}

#[tokio::test]
async fn nobody_is_told_to_replace_a_crd_that_is_somebody_elses() {
    // An example knows that its CRD is upstream's. Any operator sees fields that it would erase.
    for (program, lacking, more) in [
        ("coherence-operator", "readinessProbe", None),
        ("podtask-operator", "dryRun", Some("theirs")),
    ] {
        let cluster = cluster_with(program, |spec| {
            spec["properties"].as_object_mut().unwrap().remove(lacking);
            more.into_iter().for_each(|it| spec["properties"][it] = json!({"type": "string"}));
        });
        let cluster = cluster.await;
        let log = cluster.dir().join("operator.log");
        let operator = Process::spawn(&mut example(&cluster, program), log).unwrap();
        prints(&operator, &format!("drops or refuses spec.{lacking}")).await;
        let log = operator.log().unwrap();
        assert!(!log.contains("apply what") && log.contains("do not replace it"), "{log}");
    }
}

#[tokio::test]
async fn a_well_known_port_needs_no_number() {
    let scene = Scene::new().await;
    let ports = json!([{"name": "metrics"}, {"name": "management"}]);
    scene.submit(json!({"ports": ports, "coherence": {"management": {"port": 30001}}})).await;
    scene.phase("Ready").await;
    let job = scene.job().await.unwrap();
    let ports = &job["spec"]["template"]["spec"]["containers"][0]["ports"];
    assert_eq!([0, 1].map(|n| &ports[n]["containerPort"]), [9612, 30001]);

    scene.create("CoherenceJob", "other", json!({"ports": [{"name": "rest"}]})).await;
    let status = scene.status_of("other", |status| status["phase"] == "Failed").await;
    assert_eq!(condition(&status, "Failed")["message"], "spec.ports: rest needs a port");
}
