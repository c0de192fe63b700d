//! All that a PodTask can target, as one type.

use std::borrow::Cow;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use kube::Resource;
use kube::api::{ApiResource, ObjectMeta};
use kube::core::Selector;
use kube_tasks::pods::SelectedPods;
use kube_tasks::{Result, Target};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(tag = "kind")]
pub enum Workload {
    StatefulSet(Box<StatefulSet>),
    DaemonSet(Box<DaemonSet>),
    Deployment(Box<Deployment>),
    Selector(Box<SelectedPods>),
}

macro_rules! on_any {
    ($workload:expr, $method:ident($($argument:expr),*)) => {
        match $workload {
            Workload::StatefulSet(inner) => inner.$method($($argument),*),
            Workload::DaemonSet(inner) => inner.$method($($argument),*),
            Workload::Deployment(inner) => inner.$method($($argument),*),
            Workload::Selector(inner) => inner.$method($($argument),*),
        }
    };
}

impl Target for Workload {
    fn selector(&self) -> Result<Selector> {
        on_any!(self, selector())
    }

    fn owns(&self, pod: &ObjectMeta) -> bool {
        on_any!(self, owns(pod))
    }

    fn kinds() -> Vec<ApiResource> {
        [StatefulSet::kinds(), DaemonSet::kinds(), Deployment::kinds(), SelectedPods::kinds()]
            .concat()
    }
}

/// The engine finds it through [`Target::kinds`], so these names only describe it.
impl Resource for Workload {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        "Workload".into()
    }

    fn group((): &()) -> Cow<'_, str> {
        "apps".into()
    }

    fn version((): &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        "workloads".into()
    }

    fn meta(&self) -> &ObjectMeta {
        on_any!(self, meta())
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        on_any!(self, meta_mut())
    }
}
