//! Records in annotations, a ledger kept elsewhere, and status shared with others.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::Patch;
use kube_tasks::store::{
    AnnotationStore, LedgerStore, Saved, StoreError, StoredLedger, TaskObject,
};
use kube_tasks::{Controller, Error, Result, annotations, async_trait};
use kube_tasks_testkit::Fault;
use serde_json::json;

use crate::harness::{Chore, Scene, condition};

static COUNT: AnnotationStore<u32> = AnnotationStore::new("example.com/count");

#[tokio::test]
async fn rival_updates_from_one_stale_copy_are_all_counted() {
    let scene = Scene::new(1).await;
    let (pods, stale) =
        (scene.namespace.api::<Pod>(), scene.namespace.pod("db-0").ready().await.unwrap());
    let updates = (0..8).map(|_| COUNT.update(&pods, &stale.metadata, |n| n.unwrap_or(0) + 1));
    futures::future::try_join_all(updates).await.unwrap();

    let pod = pods.get("db-0").await.unwrap();
    assert_eq!(COUNT.read(&pod.metadata).unwrap(), Some(8));
    assert!(matches!(COUNT.write(&pods, &stale.metadata, &0).await, Err(StoreError::Conflict)));
    assert_eq!(COUNT.read(&COUNT.remove(&pods, &pod.metadata).await.unwrap()).unwrap(), None);
}

#[tokio::test]
async fn an_update_is_applied_once_though_its_reply_is_lost_and_never_to_a_successor() {
    let scene = Scene::new(1).await;
    let pod = scene.namespace.pod("db-0").ready().await.unwrap();
    scene.proxy.intercept(|r| if r.is_write() { Fault::lose_reply() } else { Fault::pass() });
    let pods = kube::Api::<Pod>::namespaced(scene.proxy.client(), scene.namespace.name());
    assert_eq!(COUNT.update(&pods, &pod.metadata, |n| n.unwrap_or(0) + 1).await.unwrap(), 1);

    scene.replace_pod("db-0").await;
    assert!(matches!(COUNT.update(&pods, &pod.metadata, |_| 9).await, Err(StoreError::Gone)));
    assert_eq!(COUNT.read(&pods.get("db-0").await.unwrap().metadata).unwrap(), None);
}

#[test]
fn older_records_are_migrated_and_newer_or_broken_ones_refused() {
    let words = AnnotationStore::<String>::new("example.com/count")
        .version(2, |version, old| Ok(format!("{old} from version {version}")));
    let mut object = kube::api::ObjectMeta::default();
    COUNT.attach(&mut object, &7).unwrap();
    assert_eq!(words.read(&object).unwrap().as_deref(), Some("7 from version 1"));

    words.attach(&mut object, &"seven".to_owned()).unwrap();
    assert!(COUNT.read(&object).unwrap_err().to_string().contains("has version 2"));
    object.annotations = Some([("example.com/count".into(), "{".into())].into());
    assert!(COUNT.read(&object).unwrap_err().to_string().contains("is malformed"));
}

/// Each ledger with its version, by the task's UID.
type Ledgers = HashMap<String, (Vec<u8>, u32)>;

#[derive(Clone, Default)]
struct InMemory(Arc<Mutex<Ledgers>>);

#[async_trait]
impl LedgerStore for InMemory {
    async fn load(&self, task: &TaskObject<'_>) -> Result<Option<StoredLedger>> {
        let stored = self.0.lock().unwrap().get(task.uid()).cloned();
        Ok(stored.map(|(bytes, version)| StoredLedger::new(bytes, version.to_string())))
    }

    async fn save(
        &self,
        task: &TaskObject<'_>,
        ledger: &[u8],
        over: Option<&str>,
    ) -> Result<Saved> {
        let mut ledgers = self.0.lock().unwrap();
        let version = ledgers.get(task.uid()).map(|stored| stored.1);
        if version.map(|version| version.to_string()).as_deref() != over {
            return Err(Error::possible_effect("conflict"));
        }
        let version = version.unwrap_or(0) + 1;
        ledgers.insert(task.uid().to_owned(), (ledger.to_vec(), version));
        Ok(Saved::new(version.to_string()))
    }
}

#[tokio::test]
async fn a_run_resumes_from_a_store_of_the_authors_own() {
    let (scene, store) = (Scene::new(3).await, InMemory::default());
    let start = || {
        scene.start(Controller::new().command("work", scene.receiver.polled()).store(store.clone()))
    };
    scene.receiver.hold(&["db-1"]);
    let operator = start();
    scene.submit("t", json!({})).await;
    scene.receiver.until_started(2).await;
    operator.kill();

    let _operator = start();
    scene.receiver.release("db-1");
    scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1", "db-2"]);
    assert!(!scene.task("t").await.annotations().contains_key(annotations::LEDGER));
}

#[tokio::test]
async fn another_controllers_condition_survives_though_the_watch_never_showed_it() {
    let scene = Scene::new(1).await;
    scene.receiver.hold(&["db-0"]);
    let _operator = scene.run(scene.receiver.polled());
    scene.submit("t", json!({})).await;
    let mut conditions = json!(scene.until("t", |status| !status.pods.is_empty()).await.conditions);
    scene.proxy.watches_of("chores").drop_events();
    let mut audited = conditions[0].clone();
    audited["type"] = json!("Audited");
    conditions.as_array_mut().unwrap().push(audited);
    let patch = Patch::Merge(json!({"status": {"conditions": conditions}}));
    scene.namespace.api::<Chore>().patch_status("t", &Default::default(), &patch).await.unwrap();

    scene.receiver.release("db-0");
    assert_eq!(condition(&scene.succeeded("t").await, "Audited").status, "True");
}
