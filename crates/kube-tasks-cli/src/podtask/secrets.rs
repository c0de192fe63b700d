//! Values that a task names and never holds. Each is read at its use, so a rotation takes effect.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::Api;
use kube_tasks::executors::{Exec, Handle, Secrets};
use kube_tasks::{Attempt, Error, Outcome, PodExecutor, Result, async_trait};
use tokio::sync::Mutex;

use super::crd::{ExecAction, HttpAction, PodTaskSpec, SecretKey};

/// How long the values of a Secret that no task uses are remembered.
const MEMORY: Duration = Duration::from_hours(7 * 24);
const VALUES_OF_ONE_KEY: usize = 16;

/// By namespace and place, the values that were given to pods, which may print them after a rotation.
#[derive(Clone, Default)]
pub struct Given(Arc<Mutex<BTreeMap<(String, SecretKey), Versions>>>);

struct Versions {
    last_read: Instant,
    values: Vec<Vec<u8>>,
}

/// The Secrets of one task.
#[derive(Clone)]
pub struct Vault {
    api: Api<Secret>,
    /// All that the task gives to its pods. One step may print what another was given.
    places: Arc<BTreeSet<SecretKey>>,
    has_read_all: Arc<AtomicBool>,
    given: Given,
}

#[derive(Default)]
pub struct Values(BTreeMap<SecretKey, Vec<u8>>);

impl Values {
    pub fn get(&self, place: &SecretKey) -> Result<&[u8]> {
        let SecretKey { secret, key } = place;
        let absent = || Error::terminal(format!("Secret {secret} has no value for {key}"));
        self.0.get(place).map(Vec::as_slice).ok_or_else(absent)
    }
}

impl HttpAction {
    fn sent_secrets(&self) -> impl Iterator<Item = SecretKey> {
        self.headers_from.iter().flatten().map(|(_, header)| header.value.clone())
    }

    pub fn secrets(&self) -> Vec<SecretKey> {
        let tls = self
            .tls
            .iter()
            .flat_map(|it| it.ca.clone().into_iter().chain(it.identity().into_iter().flatten()));
        self.sent_secrets().chain(tls).collect()
    }
}

impl ExecAction {
    pub fn secrets(&self) -> Vec<SecretKey> {
        Vec::from_iter(self.stdin_from.clone())
    }
}

/// The name goes into a URL.
pub fn check_name(SecretKey { secret: name, .. }: &SecretKey) -> Result<()> {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(plain);
    is_valid
        .then_some(())
        .ok_or_else(|| Error::terminal(format!("{name:?} is not the name of a Secret")))
}

impl Vault {
    pub fn new(api: Api<Secret>, spec: &PodTaskSpec, given: Given) -> Self {
        let steps = spec.jobs.iter().flat_map(|job| {
            [&job.step].into_iter().chain(job.steps.iter().chain(&job.finally).flatten())
        });
        let gate = spec.gate.iter().map(|gate| (&gate.exec, &gate.http));
        let pods = spec.jobs.iter().flat_map(|job| &job.pods);
        let questions = pods.flat_map(|pods| pods.last_if.iter().chain(&pods.only_if));
        let checks = questions.map(|it| (&it.exec, &it.http)).chain(gate);
        let mut places = BTreeSet::new();
        for (exec, http) in steps.map(|step| (&step.exec, &step.http)).chain(checks) {
            places.extend(exec.iter().flat_map(ExecAction::secrets));
            places.extend(http.iter().flat_map(HttpAction::sent_secrets));
        }
        places.retain(|place| check_name(place).is_ok());
        Self { api, places: Arc::new(places), has_read_all: Arc::default(), given }
    }

    /// The values that exist, and the name of a Secret that does not.
    async fn find(&self, places: &BTreeSet<SecretKey>) -> Result<(Values, Option<String>)> {
        let (mut values, mut missing) = (BTreeMap::new(), None);
        for name in BTreeSet::from_iter(places.iter().map(|place| &place.secret)) {
            let Some(found) = self.api.get_opt(name).await.map_err(Error::before_effect)? else {
                missing = Some(name.clone());
                continue;
            };
            for (key, value) in found.data.into_iter().flatten() {
                let place = SecretKey { secret: name.clone(), key };
                if places.contains(&place) && !value.0.is_empty() {
                    values.insert(place, value.0);
                }
            }
        }
        Ok((Values(values), missing))
    }

    /// A Secret that is missing may yet be applied, so that error is retried.
    pub async fn read(&self, places: &[SecretKey]) -> Result<Values> {
        match self.find(&places.iter().cloned().collect()).await? {
            (_, Some(name)) => Err(Error::no_effect(format!("there is no Secret {name}"))),
            (values, None) => {
                places.iter().try_for_each(|it| values.get(it).map(drop)).map(|()| values)
            }
        }
    }

    /// `attempt`, with all of the task's values blanked in its output.
    pub async fn blanking(&self, attempt: &Attempt) -> Result<Attempt> {
        Ok(attempt.blanking(&self.to_blank(&Values::default()).await?))
    }

    /// What to blank in the answer to a step that has just read `own`.
    pub async fn to_blank(&self, own: &Values) -> Result<Secrets> {
        let mut others = Values::default();
        if !self.has_read_all.load(Ordering::Acquire) {
            let unread = self.places.iter().filter(|it| !own.0.contains_key(it)).cloned().collect();
            others = self.find(&unread).await?.0;
        }
        let key = |place: &SecretKey| {
            (self.api.namespace().unwrap_or_default().to_owned(), place.clone())
        };
        let mut given = self.given.0.lock().await;
        for (place, value) in own.0.iter().chain(&others.0).filter(|it| self.places.contains(it.0))
        {
            if !given.contains_key(&key(place)) {
                given.retain(|_, versions| versions.last_read.elapsed() < MEMORY);
            }
            let mut values = given.remove(&key(place)).map(|it| it.values).unwrap_or_default();
            values.retain(|old| old != value);
            values.insert(0, value.clone());
            values.truncate(VALUES_OF_ONE_KEY);
            given.insert(key(place), Versions { last_read: Instant::now(), values });
        }
        self.has_read_all.store(true, Ordering::Release);
        Secrets::new(
            self.places.iter().filter_map(|it| given.get(&key(it))).flat_map(|it| &it.values),
        )
    }
}

/// A command whose standard input may be in a Secret.
pub struct ExecCall {
    pub exec: Exec,
    pub stdin: Option<SecretKey>,
    pub vault: Vault,
}

impl ExecCall {
    pub fn discard_output(self) -> Self {
        Self { exec: self.exec.discard_output(), ..self }
    }

    /// The command with its input, and what to blank in its output.
    pub async fn resolve(&self) -> Result<(Exec, Secrets)> {
        let values = self.vault.read(self.stdin.as_slice()).await?;
        let stdin = self.stdin.as_ref().map(|place| values.get(place)).transpose()?;
        let exec = stdin.into_iter().fold(self.exec.clone(), Exec::stdin);
        Ok((exec, self.vault.to_blank(&values).await?))
    }
}

#[async_trait]
impl PodExecutor for ExecCall {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        let (exec, secrets) = self.resolve().await?;
        exec.start(pod, &attempt.blanking(&secrets)).await
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        self.exec.poll(pod, &self.vault.blanking(attempt).await?, handle).await
    }

    async fn cancel(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        self.exec.cancel(pod, &self.vault.blanking(attempt).await?, handle).await
    }

    async fn recover(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        self.exec.recover(pod, attempt).await
    }

    async fn check(&self, pod: &Pod, client: &kube::Client) -> Result<()> {
        self.exec.check(pod, client).await
    }

    fn validate(&self, pod: &Pod) -> Result<()> {
        self.exec.validate(pod)
    }
}
