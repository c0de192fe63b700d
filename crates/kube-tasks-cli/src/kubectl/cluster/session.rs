//! The connection to a cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::sync::OnceCell;

use super::{credentials, kubeconfig};
use crate::kubectl::failure::{Failure, Result, fail};
use crate::kubectl::flags::{Format, Globals};
use crate::kubectl::output::terminal::{self, Line, Stream};

/// What must be unchanged for a write to apply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Precondition {
    SameAnnotation,
    /// A fast task is written too often for this to hold.
    SameObject,
}

#[derive(Clone)]
pub struct Session {
    pub client: Client,
    pub flags: Globals,
    server: String,
    namespace: String,
    user: Arc<OnceCell<Option<String>>>,
}

impl Session {
    pub async fn connect(flags: &Globals) -> Result<Self> {
        let mut config = kubeconfig::load(flags).map_err(|cause| {
            Failure::new(format!("no usable kubeconfig: {cause}; see --kubeconfig and --context"))
        })?;
        let namespace = flags.namespaces.first().unwrap_or(&config.default_namespace).clone();
        if flags.impersonate.is_some() {
            config.auth_info.impersonate.clone_from(&flags.impersonate);
            config.auth_info.impersonate_groups = Some(flags.as_group.clone());
        }
        // The client would repeat a create, and so could make two tasks.
        config.default_retry = false;
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let client = credentials::client(config).await?;
        Ok(Self { client, flags: flags.clone(), server, namespace, user: Arc::default() })
    }

    /// The same connection, for another namespace.
    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self.clone() }
    }

    /// The same connection, for the namespace of `object`.
    pub fn beside(&self, object: &DynamicObject) -> Self {
        self.within(object.metadata.namespace.as_deref().unwrap_or(&self.namespace))
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn api(&self, kind: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.namespace, kind)
    }

    pub async fn call<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
        match tokio::time::timeout(self.flags.request_timeout, request).await {
            Ok(result) => result.map_err(|error| self.explain(error)),
            Err(_) => {
                fail(format!("{} did not answer in time; see --request-timeout", self.server))
            }
        }
    }

    /// The user's name as the API server has it. `None` if the cluster does not tell.
    pub async fn user(&self) -> Result<Option<String>> {
        self.user.get_or_try_init(|| self.ask_for_user()).await.cloned()
    }

    async fn ask_for_user(&self) -> Result<Option<String>> {
        let (api, question) = (Api::all(self.client.clone()), SelfSubjectReview::default());
        match self.call(api.create(&Default::default(), &question)).await {
            Err(failure) if matches!(failure.code, Some(403 | 404)) => Ok(None),
            answer => Ok(answer?.status.and_then(|status| status.user_info?.username)),
        }
    }

    pub fn explain(&self, error: kube::Error) -> Failure {
        Failure::of_api(error, &self.server)
    }

    /// Sets or removes annotations, unless one has changed since `object` was read.
    pub async fn annotate(
        &self,
        kind: &ApiResource,
        object: &DynamicObject,
        changes: &BTreeMap<&str, Option<String>>,
        precondition: Precondition,
    ) -> Result<Option<DynamicObject>> {
        let mut steps = vec![json!({"op": "test", "path": "/metadata/uid", "value": object.uid()})];
        for (&key, value) in changes {
            let path = format!("/metadata/annotations/{}", key.replace('/', "~1"));
            let old = object.annotations().get(key);
            steps.push(json!({"op": "test", "path": path, "value": old}));
            steps.extend(match value {
                Some(value) => Some(json!({"op": "add", "path": path, "value": value})),
                None => old.map(|_| json!({"op": "remove", "path": path})),
            });
        }
        let guarded = serde_json::from_value(steps.into());
        let version = object.resource_version();
        // A JSON patch cannot add to a map that is absent.
        let (patch, outdated) = match guarded {
            Ok(guarded)
                if precondition == Precondition::SameAnnotation
                    && !object.annotations().is_empty() =>
            {
                (Patch::Json(guarded), 422)
            }
            _ => {
                let metadata = json!({"resourceVersion": version, "annotations": changes});
                (Patch::Merge(json!({ "metadata": metadata })), 409)
            }
        };
        let (api, name) = (self.api(kind), object.name_any());
        let params =
            PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..Default::default() };
        match self.call(api.patch(&name, &params, &patch)).await {
            Err(failure) if failure.code == Some(outdated) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Where text for people goes: `-o` and the pods' output keep stdout for themselves.
    pub fn prose(&self) -> Stream {
        if self.flags.output.is_some() || self.flags.pipes_output {
            Stream::Err
        } else {
            Stream::Out
        }
    }

    pub fn say(&self, text: impl Into<String>) {
        self.prose().line(Line::default().plain(text));
    }

    /// Prints `object` if `-o` asks for that.
    pub fn show(&self, object: &DynamicObject) -> Result<()> {
        self.object_format().map_or(Ok(()), |format| terminal::object(format, object))
    }

    pub fn object_format(&self) -> Option<Format> {
        self.flags.output.filter(|&format| format != Format::Jsonl)
    }
}

pub const FIELD_MANAGER: &str = "kubectl-task";
