//! Installs upstream's CRDs if they are at hand, and otherwise our own.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube_tasks_testkit::Cluster;
use kube_tasks_tests::cassandra::objects::schemaless_crd;
use serde_json::json;
use tokio::sync::OnceCell;

use super::scene::PROGRAM;
use super::upstream;
use crate::harness::printed_crds;

pub async fn install(cluster: &Cluster) {
    static INSTALLED: OnceCell<()> = OnceCell::const_new();
    let install = async || {
        let crds = match upstream::fixtures() {
            Some(dir) => [
                upstream::read(&dir.join("control.k8ssandra.io_cassandratasks.yaml")),
                upstream::read(&dir.join("cassandra.datastax.com_cassandradatacenters.yaml")),
                upstream::read(&dir.join("control.k8ssandra.io_scheduledtasks.yaml")),
            ],
            None => [
                json!(printed_crds(cluster, PROGRAM)[0]),
                schemaless_crd("cassandra.datastax.com", "v1beta1", "CassandraDatacenter"),
                schemaless_crd("control.k8ssandra.io", "v1alpha1", "ScheduledTask"),
            ],
        };
        for crd in crds {
            let crd: CustomResourceDefinition = serde_json::from_value(crd).unwrap();
            cluster.install_crd(crd).await.unwrap();
        }
    };
    INSTALLED.get_or_init(install).await;
}
