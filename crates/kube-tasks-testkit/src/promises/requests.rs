//! What a write must look like, whatever it stores.

use kube_tasks_core::annotations::LEDGER;
use kube_tasks_core::pool;
use serde_json::Value;

use super::{Promise, State};
use crate::{Request, Verb};

impl State {
    pub(super) fn check_request(&mut self, request: &Request, stored: &Value) {
        let Request { verb, uri, body, .. } = request;
        let is_lease = request.resource == "leases";
        let elects = is_lease && body["spec"]["renewTime"].is_string();
        let within = request.namespace.as_ref().is_some_and(|name| self.namespaces.contains(name));
        let name = request.name.as_deref().or(body["metadata"]["name"].as_str());
        let is_pool = is_lease && name.is_some_and(|it| it.starts_with(&pool::lease_name("")));
        self.require(Promise::LeastPrivilege, within || elects || is_pool, || {
            format!("{verb:?} {uri}")
        });

        let is_task = stored["metadata"]["annotations"][LEDGER].is_string();
        let evicts = request.subresource.as_deref() == Some("eviction");
        let (holds, lack) = match verb {
            Verb::Delete => (body["preconditions"]["uid"].is_string(), "UID precondition"),
            _ if evicts => {
                (body["deleteOptions"]["preconditions"]["uid"].is_string(), "UID precondition")
            }
            Verb::Patch | Verb::Update if is_task || is_lease => {
                (body["metadata"]["resourceVersion"].is_string(), "resourceVersion")
            }
            _ => return,
        };
        self.require(Promise::IdentityIsTheUid, holds, || format!("{verb:?} {uri} has no {lack}"));
    }
}
