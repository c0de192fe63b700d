use k8s_openapi::api::batch::v1::Job;

/// A Job that an owner wants, with the key of its run.
///
/// ```
/// # fn example(job: k8s_openapi::api::batch::v1::Job) {
/// let desired = kube_tasks::jobs::DesiredJob::new(job, "v2").zone("rack-a").repeatable();
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct DesiredJob {
    pub(super) job: Job,
    pub(super) key: String,
    pub(super) zone: String,
    pub(super) repeatable: bool,
    /// The reason and the message.
    pub(super) undecided: Option<(String, String)>,
}

impl DesiredJob {
    /// Runs `job` once under `key`, which is any text of at most 256 bytes.
    ///
    /// The Job needs a name: see [`names`](crate::names). It gets the owner's namespace and a
    /// reference to it. Unless it says otherwise, it also gets `restartPolicy: Never` and
    /// `backoffLimit: 0`. Its TTL is set only once its result is recorded.
    pub fn new(job: Job, key: impl Into<String>) -> Self {
        Self { job, key: key.into(), zone: String::new(), repeatable: false, undecided: None }
    }

    /// The owner cannot tell yet whether the Job `name` is needed. If it exists it is left as it is,
    /// and its result is recorded. The report shows `reason` and `message`.
    pub fn undecided(
        name: impl Into<String>,
        reason: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        let mut job = Job::default();
        job.metadata.name = Some(name.into());
        Self { undecided: Some((reason.into(), message.into())), ..Self::new(job, "") }
    }

    /// Its zone or rack, for [`one_zone_at_a_time`](super::JobPolicy::one_zone_at_a_time).
    pub fn zone(self, zone: impl Into<String>) -> Self {
        Self { zone: zone.into(), ..self }
    }

    /// Running it twice is harmless. It keeps Kubernetes' default `backoffLimit`, and the retry
    /// policy also covers its loss.
    pub fn repeatable(self) -> Self {
        Self { repeatable: true, ..self }
    }
}
