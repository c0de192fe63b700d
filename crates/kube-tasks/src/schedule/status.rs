//! A schedule's status, under the names that its CRD has.

use kube::api::{DynamicObject, Patch};
use kube::{Api, ResourceExt};
use serde_json::{Map, Value, json};

use super::{Schedule, ScheduleStatus};
use crate::Result;
use crate::runtime::merge_patch::keep_unknown_fields;
use crate::runtime::timeout;

pub(super) fn read<S: Schedule>(schedule: &DynamicObject) -> ScheduleStatus {
    let stored = &schedule.data["status"];
    let status = match S::STATUS_FIELDS {
        [] => stored.clone(),
        fields => fields
            .iter()
            .filter_map(|&(ours, its)| Some((ours, stored.get(its)?.clone())))
            .collect(),
    };
    serde_json::from_value(status).unwrap_or_default()
}

/// Writes the fields that differ from those stored, if any do.
pub(super) async fn write<S: Schedule>(
    api: &Api<DynamicObject>,
    schedule: &DynamicObject,
    status: &ScheduleStatus,
) -> Result<()> {
    let (old, new) = (json!(read::<S>(schedule)), json!(status));
    let its_name = |field: &str| match S::STATUS_FIELDS {
        [] => Some(field.to_owned()),
        fields => fields.iter().find(|(ours, _)| *ours == field).map(|&(_, its)| its.to_owned()),
    };
    let fields = [&old, &new].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
    let changes: Map<_, _> = (fields.filter(|&field| old[field] != new[field]))
        .filter_map(|field| {
            let (name, mut value) = (its_name(field)?, new[field].clone());
            keep_unknown_fields(&mut value, &old[field], &schedule.data["status"][&name]);
            Some((name, value))
        })
        .collect();
    if changes.is_empty() {
        return Ok(());
    }
    let version = json!({"resourceVersion": schedule.resource_version()});
    let patch = Patch::Merge(json!({"metadata": version, "status": changes}));
    let name = schedule.name_any();
    let written = timeout::api(api.patch_status(&name, &Default::default(), &patch)).await;
    written.map(drop).map_err(|error| error.context("cannot write the status"))
}
