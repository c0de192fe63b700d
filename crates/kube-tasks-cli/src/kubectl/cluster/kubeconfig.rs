//! Finds the cluster and the user as kubectl does.

use kube::Config;
use kube::config::{ExecAuthCluster, Kubeconfig};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::proxy;
use crate::kubectl::failure::{Failure, Result};
use crate::kubectl::flags::Globals;

pub fn load(flags: &Globals) -> Result<Config> {
    let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    let chosen = flags.kubeconfig.is_some()
        || listed.is_some()
        || [&flags.context, &flags.cluster, &flags.user].iter().any(|it| it.is_some());
    let present = listed.iter().flat_map(std::env::split_paths).filter(|path| path.exists());
    let file = match (&flags.kubeconfig, &present.collect::<Vec<_>>()[..]) {
        (Some(path), _) => Kubeconfig::read_from(path),
        (None, []) => Kubeconfig::read(),
        // Like kubectl, and unlike kube, pass over the files that are missing.
        (None, paths) => paths
            .iter()
            .try_fold(Kubeconfig::default(), |all, path| all.merge(Kubeconfig::read_from(path)?)),
    };
    match file {
        Ok(file) => choose(file, flags),
        Err(error) if chosen => Err(error.into()),
        Err(error) => Config::incluster().map_err(|_| error.into()),
    }
}

/// kube's own loader cannot be kept from reading `NO_PROXY`, and fails on values that kubectl takes.
fn choose(file: Kubeconfig, flags: &Globals) -> Result<Config> {
    let lacks = |what: &str, name: &str| Failure::new(format!("it has no {what} {name:?}"));
    let name = flags.context.clone().or(file.current_context);
    let name = name.ok_or_else(|| Failure::new("it has no current context"))?;
    let context = file.contexts.into_iter().find(|it| it.name == name).and_then(|it| it.context);
    let context = context.ok_or_else(|| lacks("context", &name))?;
    let name = flags.cluster.clone().unwrap_or(context.cluster);
    let cluster = file.clusters.into_iter().find(|it| it.name == name).and_then(|it| it.cluster);
    let cluster = cluster.ok_or_else(|| lacks("cluster", &name))?;
    let server = cluster.server.as_ref().ok_or_else(|| lacks("server for the cluster", &name))?;
    let name = flags.user.clone().or(context.user);
    let user = file.auth_infos.into_iter().find(|it| Some(&it.name) == name.as_ref());

    let (mut config, details) =
        (Config::new(server.parse()?), ExecAuthCluster::try_from(&cluster)?);
    config.root_cert =
        details.certificate_authority_data.as_deref().map(certificates).transpose()?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.tls_server_name = cluster.tls_server_name;
    config.proxy_url = proxy::choose(&config.cluster_url, cluster.proxy_url)?;
    if let Some(namespace) = context.namespace.filter(|name| !name.is_empty()) {
        config.default_namespace = namespace;
    }
    config.auth_info = user.and_then(|it| it.auth_info).unwrap_or_default();
    if let Some(plugin) = &mut config.auth_info.exec {
        plugin.cluster = plugin.provide_cluster_info.then_some(details);
    }
    Ok(config)
}

fn certificates(pem: &[u8]) -> Result<Vec<Vec<u8>>> {
    CertificateDer::pem_slice_iter(pem).map(|certificate| Ok(certificate?.to_vec())).collect()
}
