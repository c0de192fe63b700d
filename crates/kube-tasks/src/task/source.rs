//! Where a controller's tasks are kept.

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::watcher::{Config, Event};
use kube_tasks_core::runs;

use crate::runs::wishes::Wishes;

/// A page is held whole while it is parsed, and the allocator keeps what the largest has needed.
const TASKS_PER_PAGE: u32 = 100;

/// Hears each event of a controller's watches, with the index of the watch.
pub(crate) type Listener = dyn Fn(usize, &Result<Event<DynamicObject>, String>) + Send + Sync;

pub(crate) enum Source {
    /// Each task is an object of its own kind, with a status subresource.
    Resources,
    /// Each task is a run, whose spec and status are annotations of a Lease.
    Leases { label: String, listener: Box<Listener>, wishes: Wishes },
}

impl Source {
    pub fn has_runs(&self) -> bool {
        matches!(self, Self::Leases { .. })
    }

    pub fn wishes(&self) -> Option<&Wishes> {
        if let Self::Leases { wishes, .. } = self { Some(wishes) } else { None }
    }

    pub fn watch_config(&self) -> Config {
        let config = Config::default().page_size(TASKS_PER_PAGE);
        match self {
            Self::Resources => config,
            Self::Leases { label, .. } => config.labels(&format!("{}={label}", runs::LABEL)),
        }
    }

    /// Gives an object that the API server has returned the shape of a task.
    pub fn unpack(&self, object: &mut DynamicObject) {
        if self.has_runs() {
            object.data = runs::as_task(object.annotations());
        }
    }

    pub fn announce(&self, watch: usize, event: &Result<Event<DynamicObject>, String>) {
        if let Self::Leases { listener, .. } = self {
            listener(watch, event);
        }
    }
}
