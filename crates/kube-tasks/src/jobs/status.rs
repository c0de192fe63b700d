//! Writes what an owner's hook changed in its status, and nothing else.

use kube::api::{ApiResource, DynamicObject, Patch};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::engine::HOOK_TIMEOUT;
use super::{JobContext, JobReport, OwnerStatus};
use crate::runtime::object::at_version_of;
use crate::runtime::{malformed, panics, status, timeout};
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
    let mut before = serde_json::to_value(&status)?;
    drop_defaults(&mut before, raw);
    let hook = async { owner.update_status(context, report, &mut status).await };
    timeout::within(HOOK_TIMEOUT, hook).await?;
    let changes = status::diff(raw, &before, &serde_json::to_value(&status)?);

    let kind = ApiResource::erase::<O>(&());
    let api = Api::namespaced_with(context.client().clone(), context.namespace(), &kind);
    if let Some(changes) = changes {
        let Some(written) = unless_stale(status::write(&api, &stored.metadata, changes)).await?
        else {
            return Ok(());
        };
        *stored = written;
    }
    let mut labels = panics::catch(|| owner.own_labels(context))?;
    labels.retain(|key, value| stored.labels().get(key) != Some(value));
    if !labels.is_empty() {
        let patch = at_version_of(&stored.metadata, json!({"metadata": {"labels": labels}}));
        let (name, patch) = (stored.name_any(), Patch::Merge(patch));
        if let Some(written) = unless_stale(api.patch(&name, &Default::default(), &patch)).await? {
            *stored = written;
        }
    }
    Ok(())
}

/// `None` after a conflict. The owner has then changed, so its watch brings another sync.
async fn unless_stale<T>(request: impl Future<Output = kube::Result<T>>) -> Result<Option<T>> {
    match timeout::api(async { Ok(request.await) }).await? {
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(None),
        reply => Ok(Some(reply?)),
    }
}

/// Drops the scalars that the type filled in and `stored` lacks, so that they count as changes and
/// are written.
fn drop_defaults(typed: &mut Value, stored: &Value) {
    let Value::Object(fields) = typed else { return };
    fields.retain(|key, value| {
        drop_defaults(value, &stored[key]);
        value.is_object() || value.is_array() || !stored[key].is_null()
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn difference(raw: &Value, before: &Value, after: &Value) -> Option<Value> {
        let mut before = before.clone();
        drop_defaults(&mut before, raw);
        status::diff(raw, &before, after)
    }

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
