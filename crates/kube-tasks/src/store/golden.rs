//! Records as users have stored them. The files are never edited, and must open in every release.

use kube::api::ObjectMeta;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::AnnotationStore;

/// Checks that `store` finds each line of the file `name` under `key`, and loses nothing of it.
pub(crate) fn assert_opens<T>(store: &AnnotationStore<T>, key: &str, name: &str)
where
    T: Serialize + DeserializeOwned,
{
    let path = format!("{}/src/store/golden/1/{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
    let samples = std::fs::read_to_string(path).unwrap();
    assert!(!samples.is_empty());
    for sample in samples.lines() {
        let annotations = Some([(key.to_owned(), sample.to_owned())].into());
        let record = store.read(&ObjectMeta { annotations, ..ObjectMeta::default() }).unwrap();
        assert_eq!(json!(record), serde_json::from_str::<Value>(sample).unwrap()["value"]);
    }
}
