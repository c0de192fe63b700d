use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use http::{Method, Request, Response, StatusCode};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject};
use kube::client::Body;
use kube::core::{Selector, SelectorExt, Status};
use kube::{Api, Client, Resource, ResourceExt};
use kube_tasks_core::ledger::{TargetKey, Values};
use kube_tasks_core::workload::{ReplicaSet, WorkloadId, controller_of};
use kube_tasks_core::{selector, value_key};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::jobs::JobContext;
use crate::status::Counts;
use crate::task::found_pods::FoundPods;
use crate::task::packed_pod::PackedPod;
use crate::task::shard::Shard;
use crate::task::target_snapshot::{ParsedTarget, TargetSnapshot};
use crate::task::values::{CallValues, Room};
use crate::task::workloads::Owners;
use crate::{Context, Error, Result, Target, Task, ValueKey};

/// The objects of an imagined cluster, and the state of a task in it.
///
/// An object without a namespace is in `default`. The client that comes with a context can get and
/// list the objects. It knows label selectors, and refuses field selectors and writes, for which a
/// test needs a real API server.
///
/// The [module](super) has an example.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Objects {
    /// Each with the URL of its list.
    objects: Vec<(String, Value)>,
    counts: Counts,
    resumes: bool,
    shard: Option<Shard>,
    values: Values,
    error: Option<Error>,
}

impl Objects {
    /// An empty cluster.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a pod, or any other namespaced object.
    pub fn with<K: Resource<DynamicType = ()> + Serialize>(mut self, object: &K) -> Self {
        let namespace = object.namespace().unwrap_or_else(|| "default".to_owned());
        match serde_json::to_value(object) {
            Ok(mut object) => {
                object["metadata"]["namespace"] = json!(namespace);
                self.objects.push((K::url_path(&(), Some(&namespace)), object));
            }
            Err(error) => self.error = Some(Error::terminal(error)),
        }
        self
    }

    /// Sets what [`Context::counts`] says.
    pub fn counts(self, counts: Counts) -> Self {
        Self { counts, ..self }
    }

    /// Has the context be about the shard whose pods have `name` as the value of `label`.
    pub fn shard(self, label: &str, name: &str) -> Self {
        Self { shard: Some(Shard::new(label, name)), ..self }
    }

    /// Has [`Context::resumes_attempt`] say yes.
    pub fn resuming_attempt(self) -> Self {
        Self { resumes: true, ..self }
    }

    /// Gives the task a value. `pod` matters only for a key that is per pod.
    pub fn value<T: Serialize>(mut self, key: ValueKey<T>, pod: &str, value: &T) -> Self {
        self.error = self.error.or(store(&mut self.values, key, pod, value).err());
        self
    }

    /// The context of `task` on `target`, whose pods are those that its selector matches. A hook
    /// can set any value of the task on it. It needs a tokio runtime.
    pub fn context<T: Task>(&self, task: T, mut target: T::Target) -> Result<Context<T>> {
        let client = self.client()?;
        let namespace = target.meta_mut().namespace.get_or_insert("default".to_owned()).clone();
        let kind = ApiResource::erase::<T::Target>(&());
        let (selector, pods) = (target.selector()?, Pod::url_path(&(), Some(&namespace)));
        let mut pods = listed(&self.objects, &pods)
            .map(PackedPod::deserialize)
            .collect::<Result<Vec<_>, _>>()?;
        pods.retain(|pod| selector.matches(pod.labels()));
        let target_api = Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &kind);
        let ApiResource { api_version, kind, plural, .. } = kind;
        let key = TargetKey { api_version, kind, plural, namespace, name: target.name_any() };
        // The test need not have given the pods' ReplicaSets.
        let controllers = pods.iter().filter_map(|pod| controller_of(&pod.metadata));
        let set =
            |owner| ReplicaSet { id: WorkloadId::of_owner(owner), controller: None, replicas: 0 };
        let owners = Owners { replica_sets: controllers.map(set).collect(), ..Owners::default() };
        let selected = pods.into_iter().map(Arc::new).collect();
        let pods = FoundPods { selected, ..FoundPods::default() };
        let target = ParsedTarget { target: Arc::new(target), selector, workload: None };
        Ok(Context {
            nodes: None,
            client,
            task: Arc::new(task),
            snapshot: Arc::new(TargetSnapshot::new(&key, target, pods, owners, None)?),
            target_api,
            target_key: None,
            zone_label: None,
            shard: self.shard.clone(),
            counts: self.counts,
            resumes: self.resumes,
            values: CallValues::new(Arc::new(self.values.clone()), None, Room::Any),
        })
    }

    /// The context for the hooks of `owner`, which reads from these objects. Its events are only
    /// logged. It needs a tokio runtime.
    pub fn job_context<D>(
        &self,
        owner: &impl Resource<DynamicType = ()>,
        data: D,
    ) -> Result<JobContext<D>> {
        let mut owner = owner.object_ref(&());
        owner.namespace.get_or_insert("default".to_owned());
        Ok(JobContext::detached(self.client()?, owner, data))
    }

    fn client(&self) -> Result<Client> {
        self.error.clone().map_or(Ok(()), Err)?;
        tokio::runtime::Handle::try_current().map_err(Error::terminal)?;
        let objects = self.objects.clone();
        let serve = move |request: Request<Body>| {
            let (code, body) = answer(&objects, &request);
            let watches = request.uri().query().is_some_and(|query| query.contains("watch=true"));
            async move {
                if watches {
                    std::future::pending::<()>().await;
                }
                let mut response = Response::new(Body::from(body.to_string().into_bytes()));
                *response.status_mut() = code;
                Ok::<_, Infallible>(response)
            }
        };
        Ok(Client::new(tower::service_fn(serve), "default"))
    }
}

pub(super) fn store<T: Serialize>(
    values: &mut Values,
    key: ValueKey<T>,
    pod: &str,
    value: &T,
) -> Result<()> {
    let plan = value_key::plan(key);
    let value = (plan.name.clone(), serde_json::to_string(value).map_err(Error::terminal)?);
    values.set(&[plan], Some(pod), value).map_err(Error::terminal)
}

fn listed<'a>(objects: &'a [(String, Value)], url: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |(list, _)| list == url).map(|(_, object)| object)
}

fn parse(labels: &str) -> Result<Selector, String> {
    Selector::try_from(selector::parse(labels)?).map_err(|error| error.to_string())
}

fn answer(objects: &[(String, Value)], request: &Request<Body>) -> (StatusCode, Value) {
    let refusal = |code: StatusCode, reason, message: &str| {
        (code, json!(Status::failure(message, reason).with_code(code.as_u16())))
    };
    let (method, uri) = (request.method(), request.uri());
    let parameter = |name: &str| {
        let mut query = form_urlencoded::parse(uri.query()?.as_bytes());
        query.find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value)
    };
    if method != Method::GET || parameter("fieldSelector").is_some() {
        let message = format!(
            "{method} {uri}: a test without a cluster can only get and list, by name or label"
        );
        return refusal(StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowed", &message);
    }
    let (list, name) = uri.path().rsplit_once('/').unwrap_or_default();
    if list.rsplit('/').nth(1) == Some("namespaces") {
        let wanted = match parameter("labelSelector").map(|text| parse(&text)).transpose() {
            Ok(wanted) => wanted.unwrap_or_default(),
            Err(why) => return refusal(StatusCode::BAD_REQUEST, "BadRequest", &why),
        };
        let labels = |object: &Value| BTreeMap::deserialize(&object["metadata"]["labels"]);
        let mut items: Vec<_> = listed(objects, uri.path()).collect();
        items.retain(|object| wanted.matches(&labels(object).unwrap_or_default()));
        return (StatusCode::OK, json!({"metadata": {"resourceVersion": "1"}, "items": items}));
    }
    match listed(objects, list).find(|object| object["metadata"]["name"] == name) {
        Some(object) => (StatusCode::OK, object.clone()),
        None => {
            refusal(StatusCode::NOT_FOUND, "NotFound", &format!("{name} is not among the objects"))
        }
    }
}
