//! Tasks that a person asks a schedule for. They are no ticks.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::Record;

/// The last request that a schedule has taken.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trigger {
    /// The name of its task, which follows from the request.
    pub task: String,
    pub by: Option<String>,
    /// The task has yet to be seen.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub owed: bool,
}

impl Record {
    /// Takes a request that is new, once the one before it has its task.
    pub fn take_trigger(&mut self, asked: Option<Trigger>, exists: impl Fn(&str) -> bool) {
        if let Some(last) = &mut self.trigger {
            last.owed &= !exists(&last.task);
        }
        let is_next = |asked: &Trigger| {
            self.trigger.as_ref().is_none_or(|last| !last.owed && last.task != asked.task)
        };
        self.trigger = asked.filter(is_next).or(self.trigger.take());
    }
}

#[test]
fn a_request_is_owed_until_its_task_is_seen_and_never_again() {
    let asking = |task: &str| Some(Trigger { task: task.into(), by: None, owed: true });
    let mut record = Record::default();
    record.take_trigger(asking("a"), |_| false);
    for later in [None, asking("b")] {
        record.take_trigger(later, |_| false);
        assert_eq!(record.trigger, asking("a"));
    }
    record.take_trigger(asking("b"), |task| task == "a");
    assert_eq!(record.trigger, asking("b"));
    for exists in [true, false] {
        record.take_trigger(asking("b"), |_| exists);
        assert!(record.trigger.as_ref().is_some_and(|it| it.task == "b" && !it.owed));
    }
}
