//! What a replica writes next, given the resource and what it has done.

use kube::api::{DynamicObject, ObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::patch::{Edit, Path, get, path};
use super::{Agent, AgentReport};
use crate::store::AnnotationStore;
use crate::{Error, Result, names, text};

const PREFIX: &str = "replica.kube-tasks.io/";
/// Half of what etcd takes, which leaves room for the errors of the replicas that come later.
const OBJECT_BYTES: usize = 768 << 10;
const ERROR_BYTES: usize = 512;

#[derive(PartialEq, Serialize, Deserialize)]
struct Intent {
    /// Tells a copy of the resource from the original.
    uid: Option<String>,
    generation: Option<i64>,
}

impl Intent {
    fn of(object: &ObjectMeta) -> Self {
        Self { uid: object.uid.clone(), generation: object.generation }
    }

    /// An intent that cannot be read counts as present, since its run may have happened.
    fn is_in(object: &ObjectMeta, key: &str) -> bool {
        let stored = AnnotationStore::<Self>::with_key(key).read(object);
        stored.map_or(true, |intent| intent == Some(Self::of(object)))
    }
}

fn key(replica: &str) -> String {
    format!("{PREFIX}{}", names::label_value(replica))
}

fn annotation(key: &str) -> Path {
    path(["metadata", "annotations", key])
}

fn field(map: &str, replica: Option<&str>) -> Path {
    path(["status"].into_iter().chain(map.split('.')).chain(replica))
}

fn maps<A: Agent>() -> impl Iterator<Item = &'static str> {
    A::RESULTS.iter().copied().chain([A::ERRORS])
}

pub(super) fn failure<A: Agent>(error: impl ToString) -> AgentReport {
    AgentReport::new().with(A::ERRORS, text::cut(&error.to_string(), ERROR_BYTES))
}

/// A report that is not seen in status afterwards would look like a run that was cut short.
pub(super) fn checked<A: Agent>(report: AgentReport) -> Result<AgentReport> {
    match report.0.iter().find(|(map, value)| value.is_null() || !maps::<A>().any(|it| it == *map))
    {
        Some((map, _)) => Err(Error::terminal(format!("the report has a bad entry for {map}"))),
        None if report.0.is_empty() => Err(Error::terminal("the report is empty")),
        None => Ok(report),
    }
}

pub(super) enum ReplicaAction {
    Metadata(Edit),
    Status(Edit),
    Run,
    Rest,
}

/// What one replica has done about one generation.
pub(super) struct Replica {
    name: String,
    pub generation: Option<i64>,
    key: String,
    /// The record as this process writes it. Its nonce tells it from that of an earlier process.
    intent: Value,
    pub report: Option<AgentReport>,
}

impl Replica {
    pub fn new(name: &str, object: &ObjectMeta) -> Result<Self> {
        let (key, generation) = (key(name), object.generation);
        let intent = json!(AnnotationStore::with_key(&key).encode(&Intent::of(object))?);
        Ok(Self { name: name.to_owned(), generation, key, intent, report: None })
    }

    pub fn next<A: Agent>(&mut self, object: &DynamicObject) -> ReplicaAction {
        let (metadata, whole) = (&object.metadata, json!(object));
        let mut edit = Edit::of(&whole);
        edit.expect(&path(["metadata", "uid"]));
        edit.expect(&path(["metadata", "generation"]));
        edit.expect(&annotation(&self.key));

        let entries: Vec<_> = maps::<A>().map(|map| field(map, Some(&self.name))).collect();
        let has_entry = entries.iter().any(|entry| !get(&whole, entry).is_null());
        let is_done = is_first_spec(metadata) && has_entry && self.report.is_none();
        if !Intent::is_in(metadata, &self.key) && !is_done {
            // Old results go before the intent comes, so an entry beside an intent is its result.
            let results = outdated_results::<A>(metadata, &whole);
            let action =
                if results.is_empty() { ReplicaAction::Metadata } else { ReplicaAction::Status };
            let outdated = if results.is_empty() { outdated_intents(metadata) } else { results };
            if outdated.is_empty() {
                edit.set(&annotation(&self.key), self.intent.clone());
                return ReplicaAction::Metadata(edit);
            }
            // This removes other replicas' entries too. One wins, and the rest find nothing left.
            edit.expect(&path(["metadata", "resourceVersion"]));
            outdated.iter().for_each(|path| edit.remove(path));
            return action(edit);
        }

        let is_ours = *get(&whole, &annotation(&self.key)) == self.intent;
        let report = match &self.report {
            None if is_ours => return ReplicaAction::Run,
            None if has_entry => {
                // Kept, so that losing the record to `kubectl replace` repeats nothing.
                let found =
                    maps::<A>().zip(&entries).map(|(map, entry)| (map, get(&whole, entry).clone()));
                self.report =
                    Some(AgentReport(found.filter(|(_, value)| !value.is_null()).collect()));
                return ReplicaAction::Rest;
            }
            Some(_) if has_entry && !is_ours => return ReplicaAction::Rest,
            None => failure::<A>("the agent stopped during the run, so its outcome is unknown"),
            Some(report) => report.clone(),
        };
        let is_shown = |report: &AgentReport| {
            report.0.iter().all(|(map, value)| get(&whole, &field(map, Some(&self.name))) == value)
        };
        if is_shown(&report) {
            return ReplicaAction::Rest;
        }
        let (stored, own) = (whole.to_string().len(), json!(report.0).to_string().len());
        let replicas =
            metadata.annotations.iter().flatten().filter(|(key, _)| key.starts_with(PREFIX));
        let bytes = stored + own;
        // Replicas contend only if results like this one could together pass the bound.
        if bytes <= OBJECT_BYTES && stored + own * replicas.count() > OBJECT_BYTES {
            edit.expect(&path(["metadata", "resourceVersion"]));
        }
        let report = match bytes {
            ..=OBJECT_BYTES => report,
            _ if has_entry => return ReplicaAction::Rest,
            _ => failure::<A>("the resource has no room for the result"),
        };
        // Another process of this name may have called the run lost. The real result replaces that.
        let superseded = entries.iter().filter(|entry| !get(&whole, entry).is_null());
        let reported: Vec<_> =
            report.0.iter().map(|(map, _)| field(map, Some(&self.name))).collect();
        superseded.filter(|entry| !reported.contains(entry)).for_each(|entry| edit.remove(entry));
        for (entry, (_, value)) in reported.iter().zip(report.0) {
            edit.set(entry, value);
        }
        ReplicaAction::Status(edit)
    }
}

/// There was no earlier spec, so an entry is this one's result even if its intent was erased.
fn is_first_spec(metadata: &ObjectMeta) -> bool {
    metadata.generation == Some(1)
}

/// The entries of replicas that have not begun this generation.
fn outdated_results<A: Agent>(metadata: &ObjectMeta, whole: &Value) -> Vec<Path> {
    let outdated = |map| {
        let replicas =
            get(whole, &field(map, None)).as_object().into_iter().flat_map(|it| it.keys());
        let replicas = replicas.filter(|replica| !Intent::is_in(metadata, &key(replica)));
        replicas.map(move |replica| field(map, Some(replica)))
    };
    maps::<A>().filter(|_| !is_first_spec(metadata)).flat_map(outdated).collect()
}

fn outdated_intents(metadata: &ObjectMeta) -> Vec<Path> {
    let keys = metadata.annotations.iter().flat_map(|annotations| annotations.keys());
    let keys = keys.filter(|key| key.starts_with(PREFIX) && !Intent::is_in(metadata, key));
    keys.map(|key| annotation(key)).collect()
}

#[test]
fn stored_records_still_open() {
    let store = AnnotationStore::<Intent>::with_key(key("node-1"));
    crate::store::golden::assert_opens(&store, "replica.kube-tasks.io/node-1", "replica");
}
