use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use kube::{Api, Client};
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use super::component::Component;
use super::credentials::Credentials;
use super::{commands, free_ports};
use crate::endpoint::Endpoint;
use crate::process::TempDir;
use crate::{Binary, Error, Result};

/// Nothing reserves a port between its choice and the component's bind.
const PORT_TRIES: usize = 5;
const ETCD_DATA: &str = "etcd";
const ETCD_BACKUP: &str = "etcd-backup";

#[derive(Debug)]
pub(super) struct Programs {
    pub(super) etcd: PathBuf,
    pub(super) api_server: PathBuf,
    pub(super) controller_manager: Option<PathBuf>,
    pub(super) simulated_pods: bool,
}

#[derive(Debug)]
pub(super) struct ControlPlane {
    pub(super) admin: Endpoint,
    credentials: Credentials,
    api_program: PathBuf,
    pub(super) api_port: u16,
    pub(super) etcd_port: u16,
    /// From the API server's next start, pods get the tokens of their service accounts.
    pub(super) mounts_tokens: AtomicBool,
    controller_manager: Option<Component>,
    api_server: Mutex<Component>,
    etcd: Mutex<(Command, Component)>,
    // Last, because its removal waits for the processes above.
    dir: TempDir,
}

impl ControlPlane {
    pub(super) async fn start(programs: &Programs) -> Result<Self> {
        Self::start_on(programs, free_ports).await
    }

    async fn start_on(
        programs: &Programs,
        mut ports: impl FnMut() -> Result<[u16; 3]>,
    ) -> Result<Self> {
        for _ in 1..PORT_TRIES {
            match Self::try_start(programs, ports()?).await {
                Err(error) if port_was_taken(&error) => {}
                outcome => return outcome,
            }
        }
        Self::try_start(programs, ports()?).await
    }

    async fn try_start(
        programs: &Programs,
        [api_port, etcd_port, peer_port]: [u16; 3],
    ) -> Result<Self> {
        let dir = TempDir::new()?;
        let credentials = Credentials::generate(dir.path())?;
        let server = format!("https://127.0.0.1:{api_port}");
        let ca = Some(credentials.certificate.as_path());
        let admin = Endpoint::new(dir.path(), &server, ca, &credentials.admin_token, "default")?;
        let client = Client::try_from(admin.config.clone())?;

        let mut etcd_command =
            commands::etcd(&programs.etcd, &dir.path().join(ETCD_DATA), etcd_port, peer_port);
        let etcd = start_etcd(&mut etcd_command, &dir, etcd_port).await?;

        let mut command =
            commands::api_server(&programs.api_server, &credentials, api_port, etcd_port, false);
        let api_server = Component::spawn(Binary::ApiServer, &mut command, &dir)?;
        api_server.wait_until(&[&etcd], || is_serving(&client)).await?;

        let mut plane = Self {
            admin,
            credentials,
            api_program: programs.api_server.clone(),
            api_port,
            etcd_port,
            mounts_tokens: AtomicBool::new(false),
            controller_manager: None,
            api_server: Mutex::new(api_server),
            etcd: Mutex::new((etcd_command, etcd)),
            dir,
        };
        if let Some(program) = &programs.controller_manager {
            let ca = &plane.credentials.certificate;
            let mut command =
                commands::controller_manager(program, &plane.admin, ca, programs.simulated_pods);
            let manager = Component::spawn(Binary::ControllerManager, &mut command, &plane.dir)?;
            // It serves no port, but creates this account once its controllers run.
            let accounts = Api::<ServiceAccount>::default_namespaced(client);
            manager.wait_until(&[], || async { accounts.get("default").await.is_ok() }).await?;
            plane.controller_manager = Some(manager);
        }
        Ok(plane)
    }

    pub(super) async fn restart_api_server(&self) -> Result<()> {
        let client = Client::try_from(self.admin.config.clone())?;
        let mut api_server = self.api_server.lock().await;
        api_server.process.kill()?;
        let mut command = commands::api_server(
            &self.api_program,
            &self.credentials,
            self.api_port,
            self.etcd_port,
            self.mounts_tokens.load(Ordering::Relaxed),
        );
        let mut tries = 1;
        loop {
            *api_server = Component::spawn(Binary::ApiServer, &mut command, &self.dir)?;
            match api_server.wait_until(&[&self.etcd.lock().await.1], || is_serving(&client)).await
            {
                // Clients know this port, so it cannot change; another socket may hold it briefly.
                Err(error) if port_was_taken(&error) && tries < PORT_TRIES => tries += 1,
                outcome => return outcome,
            }
        }
    }

    pub(super) async fn back_up_etcd(&self) -> Result<()> {
        self.copy_etcd(ETCD_DATA, ETCD_BACKUP).await
    }

    pub(super) async fn restore_etcd(&self) -> Result<()> {
        let backup = self.dir().join(ETCD_BACKUP);
        backup.metadata().map_err(Error::io("find a backup of etcd"))?;
        self.copy_etcd(ETCD_BACKUP, ETCD_DATA).await
    }

    /// Replaces one data directory by another while the control plane is stopped.
    async fn copy_etcd(&self, from: &str, to: &str) -> Result<()> {
        self.api_server.lock().await.process.kill()?;
        {
            let (command, etcd) = &mut *self.etcd.lock().await;
            etcd.process.kill()?;
            replace_dir(&self.dir().join(from), &self.dir().join(to))
                .map_err(Error::io("copy etcd's data"))?;
            *etcd = start_etcd(command, &self.dir, self.etcd_port).await?;
        }
        self.restart_api_server().await
    }

    pub(super) fn endpoint(&self, token: &str, namespace: &str) -> Result<Endpoint> {
        let server = format!("https://127.0.0.1:{}", self.api_port);
        Endpoint::new(self.dir(), &server, Some(&self.credentials.certificate), token, namespace)
    }

    pub(super) fn admin_token(&self) -> &str {
        &self.credentials.admin_token
    }

    pub(super) fn dir(&self) -> &Path {
        self.dir.path()
    }
}

async fn start_etcd(command: &mut Command, dir: &TempDir, port: u16) -> Result<Component> {
    let etcd = Component::spawn(Binary::Etcd, command, dir)?;
    let listens = || async { TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.is_ok() };
    etcd.wait_until(&[], listens).await?;
    Ok(etcd)
}

fn replace_dir(from: &Path, to: &Path) -> std::io::Result<()> {
    if to.exists() {
        std::fs::remove_dir_all(to)?;
    }
    std::fs::create_dir(to)?;
    for entry in from.read_dir()? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { replace_dir(&from, &to)? } else { _ = std::fs::copy(from, to)? }
    }
    Ok(())
}

fn port_was_taken(error: &Error) -> bool {
    matches!(error, Error::Startup { log, .. } if log.contains("address already in use"))
}

async fn is_serving(client: &Client) -> bool {
    let Ok(request) = http::Request::get("/readyz").body(Vec::new().into()) else { return false };
    client.send(request).await.is_ok_and(|reply| reply.status().is_success())
        && Api::<Namespace>::all(client.clone()).get("default").await.is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn programs() -> Programs {
        crate::endpoint::ensure_tls_provider();
        let (etcd, api_server) =
            tokio::try_join!(Binary::Etcd.path(), Binary::ApiServer.path()).unwrap();
        Programs { etcd, api_server, controller_manager: None, simulated_pods: false }
    }

    #[tokio::test]
    async fn taken_ports_are_replaced() {
        let squatter = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let taken = squatter.local_addr().unwrap().port();
        let mut tries = 0;
        let ports = || {
            let mut ports = free_ports()?;
            // First the API server's port, then etcd's.
            if tries < 2 {
                ports[tries] = taken;
            }
            tries += 1;
            Ok(ports)
        };
        ControlPlane::start_on(&programs().await, ports).await.unwrap();
        assert!(tries >= 3);
    }

    #[tokio::test]
    async fn a_failed_start_shows_the_log() {
        let mut programs = programs().await;
        programs.etcd.clone_from(&programs.api_server);
        let message = ControlPlane::start(&programs).await.unwrap_err().to_string();
        assert!(
            message.starts_with("etcd stopped with")
                && message.contains("unknown flag: --data-dir"),
            "{message}"
        );
    }
}
