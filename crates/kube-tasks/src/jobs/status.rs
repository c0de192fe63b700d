//! Writes what an owner's hook changed in its status, and nothing else.

use kube::ResourceExt;
use kube::api::Patch;
use serde_json::{Value, json};

use super::engine::HOOK_TIMEOUT;
use super::{JobContext, JobReport, OwnerStatus};
use crate::runtime::object::at_version_of;
use crate::runtime::own_writes::Tracked;
use crate::runtime::{malformed, panics, status, timeout};
use crate::{Error, Result};

/// Updates the status and labels of `stored`. A conflict is no error: the owner has then
/// changed, so its watch brings another sync.
pub(super) async fn publish<O: OwnerStatus<D>, D: Send + Sync + 'static>(
    owner: &O,
    stored: &mut Tracked,
    context: &JobContext<D>,
    report: &JobReport,
) -> Result<()> {
    let raw = &stored.get().data["status"];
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

    if let Some(changes) = changes {
        let write = status::write(&stored.api, &stored.get().metadata, changes);
        let Some(written) = timeout::api_unless(&[409], write).await? else { return Ok(()) };
        stored.set(written);
    }
    let mut labels = panics::catch(|| owner.own_labels(context))?;
    labels.retain(|key, value| stored.get().labels().get(key) != Some(value));
    if !labels.is_empty() {
        let patch = at_version_of(&stored.get().metadata, json!({"metadata": {"labels": labels}}));
        let (name, params, patch) = (owner.name_any(), Default::default(), Patch::Merge(patch));
        let written = timeout::api_unless(&[409], stored.api.patch(&name, &params, &patch)).await?;
        if let Some(written) = written {
            stored.set(written);
        }
    }
    Ok(())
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
