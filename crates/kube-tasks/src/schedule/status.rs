//! A schedule's status, under the names that its CRD has.

use kube::Api;
use kube::api::DynamicObject;
use kube_tasks_core::well_known::UNOBSERVED;
use serde_json::{Value, json};

use super::{Schedule, ScheduleStatus};
use crate::Result;
use crate::runtime::{status, timeout};

pub(super) fn read<S: Schedule>(schedule: &DynamicObject) -> ScheduleStatus {
    let names = S::STATUS_FIELDS.iter().map(|&(ours, its)| (its, ours));
    let mut status: ScheduleStatus =
        serde_json::from_value(renamed(&schedule.data["status"], names)).unwrap_or_default();
    status.observed_generation.take_if(|seen| *seen == UNOBSERVED);
    status
}

/// Writes the fields that differ from those stored, if any do.
pub(super) async fn write<S: Schedule>(
    api: &Api<DynamicObject>,
    schedule: &DynamicObject,
    status: &ScheduleStatus,
) -> Result<()> {
    let as_stored =
        |status: &ScheduleStatus| renamed(&json!(status), S::STATUS_FIELDS.iter().copied());
    let (before, after) = (as_stored(&read::<S>(schedule)), as_stored(status));
    let Some(changes) = status::diff(&schedule.data["status"], &before, &after) else {
        return Ok(());
    };
    let written = timeout::api(status::write(api, &schedule.metadata, changes)).await;
    written.map(drop).map_err(|error| error.context("cannot write the status"))
}

/// The fields that `names` lists as `(from, to)`, under their new names. No names means all fields.
fn renamed<'a>(status: &Value, names: impl ExactSizeIterator<Item = (&'a str, &'a str)>) -> Value {
    match names.len() {
        0 => status.clone(),
        _ => names.filter_map(|(from, to)| Some((to, status.get(from)?.clone()))).collect(),
    }
}
