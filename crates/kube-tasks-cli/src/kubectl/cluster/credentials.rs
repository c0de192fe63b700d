//! Runs a kubeconfig's credential plugin. kube would run it three times for one client, and each
//! run may ask for a login or a touch of a key.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::ByteString;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use kube::{Client, Config};
use kube_tasks_core::time::after;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;
use tower::BoxError;

use crate::kubectl::failure::{Failure, Result, fail};

/// For a request that is on its way, and for clocks that differ.
const MARGIN: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct Answer {
    status: Credentials,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credentials {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

/// A client that asks the plugin now, and again when its answer expires.
pub async fn client(mut config: Config) -> Result<Client> {
    let user = &mut config.auth_info;
    let has_own = user.token.is_some() || user.token_file.is_some() || user.password.is_some();
    let Some(plugin) = user.exec.take().filter(|_| !has_own) else {
        return Ok(Client::try_from(config)?);
    };
    let current = Mutex::new(log_in(&config, &plugin).await?);
    let namespace = config.default_namespace.clone();
    let shared = Arc::new((config, plugin, current));
    let send = move |request| {
        let shared = shared.clone();
        async move {
            let (config, plugin, current) = &*shared;
            let mut current = current.lock().await;
            if current.valid_until().is_some_and(|end| end < after(Timestamp::now(), MARGIN)) {
                *current = log_in(config, plugin).await.map_err(|failure| failure.to_string())?;
            }
            let client = current.clone();
            drop(current);
            Ok::<_, BoxError>(client.send(request).await?)
        }
    };
    Ok(Client::new(tower::service_fn(send), namespace))
}

async fn log_in(config: &Config, plugin: &ExecConfig) -> Result<Client> {
    let (mut config, plugin) = (config.clone(), plugin.clone());
    let given = tokio::task::spawn_blocking(move || ask(&plugin)).await??;
    // A kubeconfig has in base64 what a plugin gives as it is.
    let encoded = |pem: Option<String>| pem.map(|pem| ByteString(pem.into_bytes()));
    let user: AuthInfo = serde_json::from_value(json!({
        "token": given.token,
        "client-certificate-data": encoded(given.client_certificate_data),
        "client-key-data": encoded(given.client_key_data),
    }))?;
    config.auth_info.token = user.token;
    if user.client_certificate_data.is_some() {
        config.auth_info.client_certificate_data = user.client_certificate_data;
        config.auth_info.client_key_data = user.client_key_data;
    }
    Ok(Client::try_from(config)?.with_valid_until(given.expiration_timestamp))
}

/// No error quotes the plugin's arguments or its answer, which may hold secrets.
fn ask(plugin: &ExecConfig) -> Result<Credentials> {
    let program = plugin.command.as_deref().unwrap_or_default();
    let interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never)
        && std::io::IsTerminal::is_terminal(&std::io::stdin());
    let mut spec = json!({"interactive": interactive});
    if let Some(cluster) = &plugin.cluster {
        spec["cluster"] = json!(cluster);
    }
    let info = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec});
    let variables = plugin.env.iter().flatten();
    let output = Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(variables.filter_map(|it| Some((it.get("name")?, it.get("value")?))))
        .env("KUBERNETES_EXEC_INFO", info.to_string())
        // Input that is piped in belongs to the task.
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| {
            let hint = plugin.install_hint.as_ref().map(|hint| format!("; {}", hint.trim()));
            let hint = hint.unwrap_or_default();
            Failure::new(format!("cannot run the credential plugin {program:?}: {error}{hint}"))
        })?;
    if !output.status.success() {
        return fail(format!("the credential plugin {program:?} failed with {}", output.status));
    }
    match serde_saphyr::from_slice(&output.stdout) {
        Ok(Answer { status }) => Ok(status),
        Err(_) => fail(format!("the credential plugin {program:?} printed no ExecCredential")),
    }
}
