//! Finds the objects that were deleted while a watch was down. Its next list merely lacks them.

use std::collections::HashMap;

use kube::Resource;
use kube::api::ObjectMeta;
use kube::runtime::watcher::Event;

/// An object's namespace, name and UID.
pub(crate) type Identity = (String, String, String);

pub(crate) fn identity(object: &ObjectMeta) -> Identity {
    let [namespace, name, uid] =
        [&object.namespace, &object.name, &object.uid].map(|it| it.clone().unwrap_or_default());
    (namespace, name, uid)
}

/// The objects of one watch, each with whether the latest list has shown it.
#[derive(Clone, Default)]
pub(crate) struct Census(HashMap<Identity, bool>);

impl Census {
    /// Returns the objects that `event` shows to be gone.
    pub fn departures<K: Resource>(&mut self, event: &Event<K>) -> Vec<Identity> {
        match event {
            Event::Init => self.0.values_mut().for_each(|is_listed| *is_listed = false),
            Event::InitApply(it) | Event::Apply(it) => _ = self.0.insert(identity(it.meta()), true),
            Event::Delete(it) => {
                self.0.remove(&identity(it.meta()));
                return vec![identity(it.meta())];
            }
            Event::InitDone => {
                return self.0.extract_if(|_, is_listed| !*is_listed).map(|it| it.0).collect();
            }
        }
        Vec::new()
    }
}
