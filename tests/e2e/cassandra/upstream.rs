//! Upstream's own sample tasks and OpenAPI file.

use std::path::{Path, PathBuf};

use kube_tasks_tests::cassandra::Layout;
use serde_json::Value;

use super::commands::{run_node_commands, run_table_commands};
use super::scene::{Scene, VOLUMES};
use super::task::Draft;

pub fn fixtures() -> Option<PathBuf> {
    Some(crate::harness::upstream_dir()?.join("cassandra"))
}

pub fn read(path: &Path) -> Value {
    let text = std::fs::read_to_string(path).unwrap_or_else(|e| panic!("{}: {e}", path.display()));
    serde_saphyr::from_str(&text).unwrap()
}

#[tokio::test]
#[ignore = "needs upstream's files in UPSTREAM_FIXTURES"]
async fn upstream_sample_tasks_run_to_their_end() {
    let dir = fixtures().expect("UPSTREAM_FIXTURES is not set").join("tasks");
    let scene = Scene::new().await;
    let _operator = scene.operator();
    let create = |cluster, name, racks| {
        scene.create(Layout { cluster, name, racks, volumes: &VOLUMES, ..Layout::default() })
    };
    let (dc1, dc2, example) = tokio::join!(
        create("cluster1", "dc1", &[("r1", 1), ("r2", 1), ("r3", 1)]),
        create("cluster2", "dc2", &[("r1", 2)]),
        create("demo-cluster", "example-dc", &[("rack1", 2), ("rack2", 2)]),
    );
    dc2.nodes.iter().for_each(|node| node.add_datacenter("My_Super_Dc"));
    // The file, the nodes that get a request, part of that request, and the pods that are renewed.
    let samples = [
        ("cassandratask-cleanup", &dc2, &[0, 1][..], "/keyspace/cleanup", &[][..]),
        ("cassandratask-replacenode", &dc1, &[1], "/drain", &[1]),
        ("cassandratask-sstables", &dc1, &[0, 1, 2], "/sstables/upgrade", &[]),
        ("example-cassandratask-full", &example, &[0], "/keyspace/cleanup", &[]),
        ("flush_task", &dc2, &[0], "/flush", &[]),
        ("move_node_task", &dc1, &[0, 1, 2], "/move?newToken=", &[]),
        ("rebuild_task", &dc2, &[0, 1], "/rebuild?src_dc=My_Super_Dc", &[]),
        ("rolling_restart", &dc2, &[], "", &[0, 1]),
    ];
    assert_eq!(dir.read_dir().unwrap().count(), samples.len(), "a sample has no expectation");
    for (file, dc, posted, target, renewed) in samples {
        let mut manifest = read(&dir.join(file).with_extension("yaml"));
        manifest["metadata"]["namespace"] = scene.namespace.name().into();
        manifest["spec"]["datacenter"]["namespace"] = scene.namespace.name().into();
        let (before, old) = (dc.posted().len(), scene.pod_uids(dc).await);
        let task = Draft::new(scene.tasks(), manifest).submit().await;
        task.succeeded(posted.len().max(renewed.len())).await;

        assert_eq!(&dc.posted()[before..], posted, "{file}");
        for &index in posted {
            assert!(dc.nodes[index].posts().pop().unwrap().target.contains(target), "{file}");
        }
        let new = scene.pod_uids(dc).await;
        let changed: Vec<_> = (0..new.len()).filter(|&index| new[index] != old[index]).collect();
        assert_eq!(changed, renewed, "{file}");
        changed.iter().for_each(|&index| dc.nodes[index].restart());
    }
}

#[tokio::test]
#[ignore = "needs upstream's files in UPSTREAM_FIXTURES"]
async fn upstream_openapi_file_has_every_call_that_is_made() {
    let file =
        fixtures().expect("UPSTREAM_FIXTURES is not set").join("management-api.openapi.json");
    let openapi: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let scene = Scene::new().await;
    let _operator = scene.operator();
    let (jobs, blocking, others) = tokio::join!(
        run_table_commands(&scene, "jobs", true),
        run_table_commands(&scene, "blocking", false),
        run_node_commands(&scene),
    );
    for request in [jobs, blocking, others].concat() {
        let operation = &openapi["paths"][request.path()][request.method.to_lowercase()];
        assert!(operation.is_object(), "{request:?}");
        for (name, _) in request.query() {
            let mut parameters = operation["parameters"].as_array().into_iter().flatten();
            assert!(parameters.any(|parameter| parameter["name"] == name), "{request:?}");
        }
        let schema = &operation["requestBody"]["content"]["application/json"]["schema"];
        let schema = schema["$ref"].as_str().and_then(|link| openapi.pointer(&link[1..]));
        for member in request.body.as_object().into_iter().flat_map(|body| body.keys()) {
            let known = schema.is_none_or(|schema| schema["properties"].get(member).is_some());
            assert!(known, "{member} in {request:?}");
        }
    }
}
