//! The pods that a target's selector finds, read live or compared with the last finding.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use kube::Api;
use kube::api::ListParams;
use kube::core::Selector;

use crate::Result;
use crate::runtime::clock::now;
use crate::runtime::object::by_name;
use crate::runtime::timeout;
use crate::task::packed_pod::PackedPod;

/// Bounds the size of a reply, which is held whole while it is parsed.
const PODS_PER_PAGE: u32 = 500;

/// The pods that have been found for a target.
#[derive(Default)]
pub(crate) struct FoundPods {
    /// Those that its selector matches, in the order of their names.
    pub selected: Vec<Arc<PackedPod>>,
    /// The names that were looked for beside those, and what was found.
    pub followed: BTreeSet<String>,
    pub strays: Vec<Arc<PackedPod>>,
}

/// The time is that of the request for the last page, so that a long list is not stale for its
/// length alone.
pub(super) async fn list_pods(
    api: &Api<PackedPod>,
    selector: &Selector,
) -> Result<(Vec<Arc<PackedPod>>, Timestamp)> {
    let mut params = ListParams::default().labels_from(selector).limit(PODS_PER_PAGE);
    let mut pods = Vec::new();
    loop {
        let asked = now();
        let page = timeout::api(api.list(&params)).await?;
        pods.extend(page.items.into_iter().map(Arc::new));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            pods.sort_by(|a: &Arc<PackedPod>, b| a.name().cmp(b.name()));
            return Ok((pods, asked));
        }
    }
}

/// The pod past the cache. A list needs no right that the cache lacks.
pub(super) async fn live_pod(api: &Api<PackedPod>, name: &str) -> Result<Option<Arc<PackedPod>>> {
    Ok(timeout::api(api.list(&by_name(name))).await?.items.pop().map(Arc::new))
}

/// The names of the `old` pods that are not among the `new` as they were, and the new ones that differ.
pub(super) fn differences<'a, 'b>(
    old: &'a [Arc<PackedPod>],
    new: &'b [Arc<PackedPod>],
) -> (Vec<&'a str>, Vec<&'b Arc<PackedPod>>) {
    let (mut old, mut gone, mut fresh) = (old.iter().peekable(), Vec::new(), Vec::new());
    for pod in new {
        while let Some(other) = old.next_if(|it| !Arc::ptr_eq(it, pod) && it.name() <= pod.name()) {
            gone.push(other.name());
        }
        if old.next_if(|it| Arc::ptr_eq(it, pod)).is_none() {
            fresh.push(pod);
        }
    }
    gone.extend(old.map(|pod| pod.name()));
    (gone, fresh)
}

/// Those of `names` that none of the `pods` has. The pods are in the order of their names.
pub(super) fn lacking<'a>(
    pods: &[Arc<PackedPod>],
    names: &'a BTreeSet<String>,
) -> BTreeSet<&'a String> {
    names.iter().filter(|name| pods.binary_search_by(|pod| pod.name().cmp(name)).is_err()).collect()
}
