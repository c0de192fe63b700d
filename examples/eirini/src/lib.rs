//! A replacement for Eirini's task reporter, on its labels, annotations and configuration file.

mod cloud_controller;
mod config;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use cloud_controller::{ACKED, CERTS_DIR, COMPLETED, COUNTER, CloudController};
use config::Config;
use k8s_openapi::api::core::v1::{
    ConfigMapVolumeSource, PodSpec, SecretVolumeSource, Volume, VolumeMount,
};
use kube_tasks::completion::Courier;
use kube_tasks::operator::Operator;
use kube_tasks::{Environment, Result};

const NAME: &str = "eirini-reporter";
const CONFIG_DIR: &str = "/etc/eirini";

/// Tells the Cloud Controller how Eirini's tasks ended
#[derive(clap::Args)]
struct Flags {
    /// The task reporter's YAML configuration
    #[arg(short, long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
}

/// Runs the reporter.
pub fn main() -> ExitCode {
    let (mut operator, flags) = Operator::with_flags::<Flags>(NAME);
    let config = match flags.config.as_deref().map(Config::read).transpose() {
        Ok(config) => config.unwrap_or_default(),
        Err(error) => {
            eprintln!("{NAME}: {error}");
            return ExitCode::FAILURE;
        }
    };
    if let Some(namespace) = given(&config.workloads_namespace) {
        operator = operator.default_namespace(namespace);
    }
    if let Some(path) = given(&config.kube_config_path) {
        operator = operator.kubeconfig(path);
    }
    if let Some(namespace) = given(&config.leader_election_namespace) {
        operator = operator.default_lease_namespace(namespace);
    }
    let lease = given(&config.leader_election_id).unwrap_or("task-reporter-leader");
    operator = operator.default_lease_name(lease);
    // Built only to run, since printing manifests needs no certificates.
    let report =
        async move |environment: Environment| Ok(courier(&config)?.run(environment).await?);
    operator
        .controller(report)
        .allow("batch", &["jobs"], &["get", "list", "watch", "patch", "delete"])
        .allow("", &["pods"], &["list", "watch", "patch"])
        .allow("events.k8s.io", &["events"], &["create"])
        .arg(format!("--config={CONFIG_DIR}/task-reporter.yml"))
        .pod(mount_files)
        .main()
}

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

fn courier(config: &Config) -> Result<Courier> {
    let mut courier = Courier::new(CloudController::new(config.cc_tls_disabled != Some(true))?)
        .attempts(config.completion_callback_retry_limit.filter(|&limit| limit > 0).unwrap_or(10))
        .delete_after(Duration::from_secs(config.ttl_seconds.unwrap_or(0)))
        .label_delivered(COMPLETED, "true")
        .mirror_on_pod(COUNTER, ACKED);
    if let Some(seconds) = config.completion_callback_timeout_seconds {
        courier = courier.timeout(Duration::from_secs(seconds.get()));
    }
    Ok(courier)
}

/// The file from a ConfigMap, and the certificates from a Secret that only TLS needs.
fn mount_files(pod: &mut PodSpec) {
    let config = ConfigMapVolumeSource { name: NAME.into(), ..Default::default() };
    let secret_name = Some(format!("{NAME}-certs"));
    let certs = SecretVolumeSource { secret_name, optional: Some(true), ..Default::default() };
    pod.volumes = Some(vec![
        Volume { name: "config".into(), config_map: Some(config), ..Default::default() },
        Volume { name: "certs".into(), secret: Some(certs), ..Default::default() },
    ]);
    let mounts = [("config", CONFIG_DIR), ("certs", CERTS_DIR)].map(|(name, path)| VolumeMount {
        name: name.into(),
        mount_path: path.into(),
        ..Default::default()
    });
    for container in &mut pod.containers {
        container.volume_mounts = Some(mounts.to_vec());
    }
}
