use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};

use crate::{Result, eventually};

pub(super) async fn install(client: Client, crd: &CustomResourceDefinition) -> Result<()> {
    let name = crd.name_any();
    let crds = Api::<CustomResourceDefinition>::all(client.clone());
    let (params, patch) = (PatchParams::apply("kube-tasks-testkit").force(), Patch::Apply(crd));
    eventually(&format!("CRD {name} to be applied"), || async {
        match crds.patch(&name, &params, &patch).await {
            // Another test is creating it.
            Err(kube::Error::Api(status)) if status.code == 409 => None,
            outcome => Some(outcome),
        }
    })
    .await??;

    let spec = &crd.spec;
    for version in spec.versions.iter().filter(|version| version.served) {
        let kind = GroupVersionKind::gvk(&spec.group, &version.name, &spec.names.kind);
        let resource = ApiResource::from_gvk_with_plural(&kind, &spec.names.plural);
        let objects = Api::<DynamicObject>::all_with(client.clone(), &resource);
        eventually(&format!("CRD {name} to be served at {}", version.name), || async {
            // kubectl needs discovery, which follows a moment later.
            let discovered = client.list_api_group_resources(&resource.api_version).await.ok()?;
            discovered.resources.iter().find(|each| each.name == resource.plural)?;
            objects.list_metadata(&ListParams::default().limit(1)).await.ok()
        })
        .await?;
    }
    Ok(())
}
