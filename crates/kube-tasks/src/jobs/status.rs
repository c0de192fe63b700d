//! Writes what an owner's hook changed in its status, and nothing else.

use kube::api::{ApiResource, DynamicObject, Patch};
use kube::{Api, ResourceExt};
use serde_json::{Map, Value, json};

use super::engine::HOOK_TIMEOUT;
use super::{JobContext, JobReport, OwnerStatus};
use crate::runtime::malformed;
use crate::runtime::merge_patch::keep_unknown_fields;
use crate::runtime::{panics, timeout};
use crate::{Error, Result};

/// Updates the status and labels of `stored`, which then is the owner as last written.
pub(super) async fn publish<O: OwnerStatus<D>, D: Send + Sync + 'static>(
    owner: &O,
    stored: &mut DynamicObject,
    context: &JobContext<D>,
    report: &JobReport,
) -> Result<()> {
    let raw = &stored.data["status"];
    let mut status: O::Status = match raw {
        Value::Null => Default::default(),
        raw => malformed::parse(raw)
            .map_err(|error| Error::terminal(error).context("status is malformed"))?,
    };
    let before = serde_json::to_value(&status)?;
    let hook = async { owner.update_status(context, report, &mut status).await };
    timeout::within(HOOK_TIMEOUT, hook).await?;
    let changes = difference(raw, &before, &serde_json::to_value(&status)?);

    let kind = ApiResource::erase::<O>(&());
    let api = Api::namespaced_with(context.client().clone(), context.namespace(), &kind);
    let (name, params) = (stored.name_any(), Default::default());
    if let Some(changes) = changes {
        let patch =
            json!({"metadata": {"resourceVersion": stored.resource_version()}, "status": changes});
        if !write(stored, api.patch_status(&name, &params, &Patch::Merge(patch))).await? {
            return Ok(());
        }
    }
    let mut labels = panics::catch(|| owner.own_labels(context))?;
    labels.retain(|key, value| stored.labels().get(key) != Some(value));
    if !labels.is_empty() {
        let patch =
            json!({"metadata": {"resourceVersion": stored.resource_version(), "labels": labels}});
        write(stored, api.patch(&name, &params, &Patch::Merge(patch))).await?;
    }
    Ok(())
}

/// Says whether the owner was current. If it was not, its watch brings another sync.
async fn write(
    stored: &mut DynamicObject,
    request: impl Future<Output = kube::Result<DynamicObject>>,
) -> Result<bool> {
    let written = timeout::api(async {
        match request.await {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(None),
            reply => reply.map(Some),
        }
    });
    Ok(written.await?.map(|written| *stored = written).is_some())
}

/// The merge patch that takes `raw` where the hook took `before`, which is `raw` as its type sees it.
fn difference(raw: &Value, before: &Value, after: &Value) -> Option<Value> {
    match after {
        Value::Object(fields) => {
            let dropped = before.as_object().into_iter().flat_map(Map::keys);
            let changes: Map<_, _> = (fields.keys().chain(dropped))
                .filter_map(|key| {
                    Some((key.clone(), difference(&raw[key], &before[key], &after[key])?))
                })
                .collect();
            (!changes.is_empty()).then(|| changes.into())
        }
        Value::Null => (!raw.is_null() && !before.is_null()).then_some(Value::Null),
        Value::Array(_) => (after != before).then(|| {
            let mut list = after.clone();
            keep_unknown_fields(&mut list, before, raw);
            list
        }),
        _ => (after != before || raw.is_null()).then(|| after.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_hook_changed_is_written() {
        let raw =
            json!({"theirs": 1, "old": 1, "list": [{"type": "A", "extra": 1}, {"type": "B"}]});
        let before = json!({"old": 1, "zero": 0, "list": [{"type": "A"}, {"type": "B"}]});
        let after = json!({"zero": 0, "none": null, "list": [{"type": "C"}, {"type": "A"}]});
        let patch =
            json!({"old": null, "zero": 0, "list": [{"type": "C"}, {"type": "A", "extra": 1}]});
        assert_eq!(difference(&raw, &before, &after), Some(patch));
        assert_eq!(difference(&raw, &json!({"old": 1}), &json!({"old": 1})), None);
    }
}
