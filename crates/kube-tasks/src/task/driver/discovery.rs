use kube::Client;
use kube::api::{ApiResource, GroupVersionKind};
use kube::discovery::{ApiCapabilities, Scope, pinned_kind};

/// The resource of a kind, if the cluster has that in namespaces.
pub(super) async fn discover(
    client: &Client,
    api_version: &str,
    kind: &str,
) -> kube::Result<Option<(ApiResource, ApiCapabilities)>> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    match pinned_kind(client, &GroupVersionKind::gvk(group, version, kind)).await {
        Ok(found) if found.1.scope == Scope::Namespaced => Ok(Some(found)),
        Ok(_) | Err(kube::Error::Discovery(_)) => Ok(None),
        Err(error) => Err(error),
    }
}
