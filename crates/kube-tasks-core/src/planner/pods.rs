use std::collections::BTreeMap;
use std::ops::Range;

/// The pods of a target, with those that a StatefulSet should have and does not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pods {
    pub by_name: BTreeMap<String, PodView>,
    /// The ordinals that each of the target's StatefulSets wants.
    pub sets: BTreeMap<String, Range<u32>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodView {
    /// `None` while the pod is absent.
    pub uid: Option<String>,
    /// Ready, and not being deleted.
    pub up: bool,
}

impl Pods {
    pub fn uid(&self, name: &str) -> Option<&str> {
        self.by_name.get(name)?.uid.as_deref()
    }

    pub fn is_up(&self, name: &str) -> bool {
        self.by_name.get(name).is_some_and(|pod| pod.up)
    }

    pub fn down(&self) -> impl Iterator<Item = &str> {
        self.by_name.iter().filter(|(_, pod)| !pod.up).map(|(name, _)| name.as_str())
    }

    /// The StatefulSet that no longer wants a pod of this name.
    pub(super) fn shrunk_set<'a>(&self, name: &'a str) -> Option<&'a str> {
        let (set, ordinal) = name.rsplit_once('-')?;
        (!self.sets.get(set)?.contains(&ordinal.parse().ok()?)).then_some(set)
    }
}
