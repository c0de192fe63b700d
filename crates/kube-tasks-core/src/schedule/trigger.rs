//! Tasks that a person asks a schedule for. They are no ticks.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// How many requests are remembered.
const SERVED: usize = 100;

/// One request.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trigger {
    /// A digest of the annotation's value.
    pub id: String,
    pub task: String,
    pub by: Option<String>,
}

/// What a schedule remembers of its requests.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Triggers {
    /// The one that was taken, and whose task has yet to be seen.
    pub owed: Option<Trigger>,
    /// The ids of those that have had their task. The one that was last asked for comes last, so a
    /// value that a GitOps tool keeps applying is never forgotten.
    pub served: Vec<String>,
    pub last_task: Option<String>,
}

impl Triggers {
    /// Takes a request that is new, once the one before it has its task.
    pub fn take(&mut self, asked: Option<Trigger>, exists: impl Fn(&str) -> bool) {
        if let Some(done) = self.owed.take_if(|owed| exists(&owed.task)) {
            self.served.push(done.id);
            self.last_task = Some(done.task);
        }
        if let Some(asked) = asked {
            if self.served.contains(&asked.id) || self.last_task.as_ref() == Some(&asked.task) {
                self.served.retain(|id| *id != asked.id);
                self.served.push(asked.id);
            } else if self.owed.is_none() {
                self.owed = Some(asked);
            }
        }
        self.served.drain(..self.served.len().saturating_sub(SERVED));
    }

    /// What a copy of the schedule keeps, as from a backup. It owes nothing of the original's.
    pub fn copied(mut self) -> Self {
        self.served.extend(self.owed.take().map(|owed| owed.id));
        self
    }
}

#[test]
fn a_request_is_owed_until_its_task_is_seen_and_never_again() {
    let asking = |id: &str| Some(Trigger { id: id.into(), task: id.into(), by: None });
    let mut triggers = Triggers::default();
    for asked in [asking("a"), None, asking("b")] {
        triggers.take(asked, |_| false);
        assert_eq!(triggers.owed, asking("a"));
    }
    for number in 0..2 * SERVED {
        triggers.take(asking(&number.to_string()), |_| true);
        assert_eq!(triggers.owed, asking(&number.to_string()));
        triggers.take(asking("a"), |_| true);
        assert_eq!(triggers.owed, None);
    }
    assert_eq!(triggers.served.len(), SERVED);
}
