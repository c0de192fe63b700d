use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::JobPlan;

/// Whom a value belongs to, and for how long.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lifetime {
    /// One for each pod, until that pod has ended.
    Pod,
    /// One for each pod, for the rest of the task.
    Kept,
    /// One for the task.
    Task,
    /// One for each shard, for the rest of the task.
    Shard,
}

/// The room that a job has for one value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ValuePlan {
    pub name: String,
    pub lifetime: Lifetime,
    pub max_bytes: usize,
}

impl ValuePlan {
    /// Whose it is in a call about this pod and shard, unless it is the task's.
    pub fn owner<'a>(&self, pod: Option<&'a str>, shard: &'a str) -> Option<&'a str> {
        if self.lifetime == Lifetime::Shard { pod.and(Some(shard)) } else { pod }
    }

    /// The most that it adds to a ledger. JSON inside a JSON string is at most twice as long.
    pub(super) fn room(&self) -> usize {
        self.name.len() + 2 * self.max_bytes + r#""":"","#.len()
    }
}

/// What steps and hooks have stored. Each value is JSON text, so that it comes back exactly as it
/// was written, and no depth of nesting can make the ledger unreadable.
#[serde_with::apply(_ => #[serde(skip_serializing_if = "BTreeMap::is_empty")])]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Values {
    pub task: BTreeMap<String, String>,
    /// By pod, then by name.
    pub pods: BTreeMap<String, BTreeMap<String, String>>,
    /// By shard, then by name.
    pub shards: BTreeMap<String, BTreeMap<String, String>>,
}

impl Values {
    /// `pod` is its [owner](ValuePlan::owner).
    pub fn get(&self, value: &ValuePlan, pod: Option<&str>) -> Option<&str> {
        let values = match value.lifetime {
            Lifetime::Task => &self.task,
            Lifetime::Shard => self.shards.get(pod?)?,
            Lifetime::Pod | Lifetime::Kept => self.pods.get(pod?)?,
        };
        values.get(&value.name).map(String::as_str)
    }

    /// Stores `json` if one of `declared` has room for it, and otherwise says why not.
    pub fn set(
        &mut self,
        declared: &[ValuePlan],
        pod: Option<&str>,
        (name, json): (String, String),
    ) -> Result<(), String> {
        let Some(plan) = declared.iter().find(|value| value.name == name) else {
            return Err(format!("the value {name} has no room; declare it with Work::stores"));
        };
        if json.len() > plan.max_bytes {
            let (bytes, limit) = (json.len(), plan.max_bytes);
            return Err(format!(
                "the value {name} takes {bytes} bytes as JSON, and may have {limit}"
            ));
        }
        let values = match (plan.lifetime, pod) {
            (Lifetime::Task, _) => &mut self.task,
            (Lifetime::Shard, Some(shard)) => self.shards.entry(shard.to_owned()).or_default(),
            (_, Some(pod)) => self.pods.entry(pod.to_owned()).or_default(),
            (_, None) => {
                return Err(format!(
                    "the value {name} is a pod's or a shard's, and a hook has neither"
                ));
            }
        };
        values.insert(name, json);
        Ok(())
    }

    /// Drops those of the values that `job` has stored for `pod` whose lifetime is `over`.
    pub(crate) fn release(&mut self, job: &JobPlan, pod: &str, over: &[Lifetime]) {
        let Some(values) = self.pods.get_mut(pod) else { return };
        for value in job.values.iter().filter(|value| over.contains(&value.lifetime)) {
            values.remove(&value.name);
        }
        if values.is_empty() {
            self.pods.remove(pod);
        }
    }
}
