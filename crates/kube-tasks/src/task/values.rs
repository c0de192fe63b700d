//! The values that one call to a handler reads and sets.

use std::sync::{Arc, Mutex};

use kube_tasks_core::ledger::{ValuePlan, Values};
use kube_tasks_core::planner::Written;
use kube_tasks_core::value_key;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::runtime::lock::lock;
use crate::{Error, Result, ValueKey};

/// Clones share it. The default holds nothing and cannot be written.
#[derive(Clone, Default)]
pub(crate) struct CallValues(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    values: Arc<Values>,
    pod: Option<String>,
    shard: String,
    room: Room,
    written: Written,
    refused: Option<Error>,
    /// The call has gone to a hook that its command does not have.
    is_void: bool,
}

#[derive(Default)]
pub(crate) enum Room {
    #[default]
    ReadOnly,
    Declared(Vec<ValuePlan>),
    /// Outside a task nothing is declared, and each key has the room that it asks for.
    Any,
}

impl CallValues {
    pub fn new(values: Arc<Values>, pod: Option<&str>, room: Room) -> Self {
        let pod = pod.map(str::to_owned);
        Self(Arc::new(Mutex::new(State { values, pod, room, ..State::default() })))
    }

    pub fn in_shard(self, shard: &str) -> Self {
        shard.clone_into(&mut lock(&self.0).shard);
        self
    }

    pub fn all(&self) -> Arc<Values> {
        lock(&self.0).values.clone()
    }

    /// `pod` is the owner, which defaults to the call's own pod or shard.
    pub fn get<T: DeserializeOwned>(
        &self,
        key: ValueKey<T>,
        pod: Option<&str>,
    ) -> Result<Option<T>> {
        let state = lock(&self.0);
        let own = value_key::plan(key).owner(state.pod.as_deref(), &state.shard);
        value_key::read(&state.values, key, pod.or(own)).map_err(Error::terminal)
    }

    pub fn set<T: Serialize>(&self, key: ValueKey<T>, value: &T) -> Result<()> {
        let (plan, json) = ([value_key::plan(key)], serde_json::to_string(value));
        let State { values, pod, shard, room, written, refused, .. } = &mut *lock(&self.0);
        let declared = match room {
            Room::ReadOnly => {
                return Err(Error::terminal(
                    "only a step or a hook can set a value, while it runs",
                ));
            }
            Room::Declared(declared) => &declared[..],
            Room::Any => &plan,
        };
        let stored = json.map_err(|error| error.to_string()).and_then(|json| {
            let value = (plan[0].name.clone(), json);
            let owner = plan[0].owner(pod.as_deref(), shard);
            Arc::make_mut(values).set(declared, owner, value.clone())?;
            written.retain(|(name, _)| *name != value.0);
            written.push(value);
            Ok(())
        });
        stored.map_err(|why| refused.insert(Error::terminal(why)).clone())
    }

    pub fn mark_void(&self) {
        lock(&self.0).is_void = true;
    }

    pub fn is_void(&self) -> bool {
        lock(&self.0).is_void
    }

    /// Ends the call. Returns what was set, and the error of a value that could not be.
    pub fn close(&self) -> (Written, Option<Error>) {
        let mut state = lock(&self.0);
        state.room = Room::ReadOnly;
        (std::mem::take(&mut state.written), state.refused.take())
    }
}
