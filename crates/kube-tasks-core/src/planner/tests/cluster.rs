//! The target and its pods as they really are.
//!
//! The judge asks only this module what is down, and this module asks the planner nothing.
//!
//! A *place*, such as `db-0`, is what a workload fills with a pod. A StatefulSet's pod has its place's
//! name. Any other has a generated one, whose last letter stands for the place.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

/// What stands for the place of work on the whole target.
pub const TARGET: &str = "db";
/// The template whose pods never start.
pub const BAD_TEMPLATE: u32 = 9;

/// Those that the API server generates names from.
const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz";

#[derive(Default)]
pub struct Cluster {
    /// `None` while there is no target.
    pub uid: Option<String>,
    pub frozen: Option<String>,
    pub frozen_since: Option<Timestamp>,
    pub sets: BTreeMap<String, Set>,
    pub ordered: bool,
    /// How many pods the target says that it should have.
    pub expected: Option<usize>,
    pub min_ready: Duration,
    pub readiness: Readiness,
    /// How long a server takes to start.
    pub boot: Duration,
    /// How far the nodes' clocks are ahead of the operators'. The API server's is as far behind.
    pub skew: SignedDuration,
    /// Those that exist, by name.
    pub pods: BTreeMap<String, Pod>,
    /// The pods that take no requests, which no probe shows. It outlasts a pod whose name stays.
    pub drained: BTreeSet<String>,
    /// Since when the node of each of a DaemonSet's places takes no new pod.
    pub tainted: BTreeMap<String, Timestamp>,
    /// The pods that an owner holds against node drains.
    pub held: BTreeSet<String>,
    /// When each place last stopped looking available.
    pub falls: BTreeMap<String, Timestamp>,
    /// The places that a task has taken down, and that have not been seen up since.
    pub blamed: BTreeSet<String>,
    /// How long after Ready the next pod of each place crashes.
    pub doomed: BTreeMap<String, Duration>,
    /// The places that their set is to fill as soon as its policy lets it.
    pub owed: BTreeSet<String>,
    /// The places that were ever shed, and the pods that have left with no namesake to follow.
    pub taken_away: BTreeSet<String>,
    /// The places whose node has been tainted, at any time.
    pub ever_tainted: BTreeSet<String>,
    pub version: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Readiness {
    /// A probe that is never behind.
    #[default]
    Exact,
    /// A probe that takes this long to notice that the server has stopped.
    Lags(Duration),
    /// A pod is Ready whenever its container runs.
    Unprobed,
}

pub struct Set {
    pub kind: Kind,
    pub replicas: u32,
    /// When its template last changed. Older pods are replaced.
    pub revised: Timestamp,
    /// The template of its new pods, which only a roll brings to the others, and since when.
    pub template: (u32, Timestamp),
    /// How often it has been deleted and created again.
    pub incarnation: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    StatefulSet,
    /// With its `maxUnavailable`. Its `maxSurge` is 1.
    Deployment(usize),
    /// A Deployment with the strategy of that name.
    Recreate,
    DaemonSet,
}

/// Its times are true ones.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    pub uid: String,
    pub created: Timestamp,
    pub ready_since: Option<Timestamp>,
    /// From when its server runs. `None` if that has crashed for good.
    pub up_at: Option<Timestamp>,
    pub restarts: u32,
    pub template: u32,
    /// It has the label that a target of several workloads selects.
    pub labelled: bool,
    /// Its ReplicaSet has let go of it.
    pub retired: bool,
}

impl Pod {
    pub fn new(uid: String, now: Timestamp) -> Self {
        let (ready_since, up_at) = (Some(now), Some(now));
        Self { uid, created: now, ready_since, up_at, labelled: true, ..Self::default() }
    }
}

impl Cluster {
    /// Each set is a zone too.
    pub fn new(sets: &[(&str, Kind)], replicas: u32) -> Self {
        let long_ago = Timestamp::UNIX_EPOCH;
        let set = |kind| Set {
            kind,
            replicas,
            revised: long_ago,
            template: (0, long_ago),
            incarnation: 0,
        };
        let sets = sets.iter().map(|&(name, kind)| (name.to_owned(), set(kind))).collect();
        let mut cluster = Self { uid: Some(uid("target")), sets, ..Self::default() };
        let pod = |place: String| (cluster.new_name(&place), Pod::new(uid(place), long_ago));
        cluster.pods = cluster.wanted().map(pod).collect();
        cluster
    }

    pub fn kind(&self, pod: &str) -> Kind {
        self.sets[set_of(pod)].kind
    }

    /// The name for a pod that is created in `place` now.
    pub fn new_name(&self, place: &str) -> String {
        if self.kind(place) == Kind::StatefulSet {
            return place.to_owned();
        }
        let digits = [8000, 400, 20, 1].map(|unit| self.version / unit).into_iter();
        let letters = digits.chain([ordinal(place) as usize]).map(|n| char::from(LETTERS[n % 20]));
        format!("{}-{}", set_of(place), letters.collect::<String>())
    }

    /// The places that should have a pod.
    pub fn wanted(&self) -> impl Iterator<Item = String> {
        let places = self
            .sets
            .iter()
            .flat_map(|(name, set)| (0..set.replicas).map(move |n| format!("{name}-{n}")));
        places.filter(|place| self.wants(place))
    }

    /// A daemon stays on a node that is tainted, but gets no successor.
    pub fn wants(&self, place: &str) -> bool {
        ordinal(place) < self.sets[set_of(place)].replicas
            && (!self.tainted.contains_key(place) || self.holder(place).is_some())
    }

    /// The pods in `place`, of which all but one are retired.
    fn pods_in<'a>(&'a self, place: &str) -> impl Iterator<Item = (&'a String, &'a Pod)> {
        let renames = self.kind(place) != Kind::StatefulSet;
        let generated = self.pods.iter().take_while(move |_| renames);
        let generated = generated.filter(move |(name, _)| place_of(name) == place);
        self.pods.get_key_value(place).into_iter().chain(generated)
    }

    /// The name of the pod that its controller counts in `place`.
    pub fn holder(&self, place: &str) -> Option<&str> {
        self.pods_in(place).find(|(_, pod)| !pod.retired).map(|(name, _)| name.as_str())
    }

    pub fn uid_of(&self, pod: &str) -> Option<&str> {
        Some(&self.pods.get(pod)?.uid)
    }

    pub fn ready_since(&self, pod: &str) -> Option<Timestamp> {
        self.pods.get(pod)?.ready_since
    }

    /// As Kubernetes has it.
    pub fn is_available(&self, pod: &str, now: Timestamp) -> bool {
        self.ready_since(pod).is_some_and(|since| since + self.min_ready <= now)
    }

    /// As its clients have it.
    pub fn serves(&self, pod: &str, now: Timestamp) -> bool {
        let runs = self.pods.get(pod).and_then(|pod| pod.up_at).is_some_and(|at| at <= now);
        runs && !self.drained.contains(pod)
    }

    pub fn looks_up(&self, place: &str, now: Timestamp) -> bool {
        self.pods_in(place).any(|(name, _)| self.is_available(name, now))
    }

    pub fn is_up(&self, place: &str, now: Timestamp) -> bool {
        self.pods_in(place).any(|(name, _)| self.is_available(name, now) && self.serves(name, now))
    }

    /// Whether the pod exists, and a roll would replace it.
    pub fn is_behind(&self, name: &str) -> bool {
        let is_old = |pod: &Pod| pod.template != self.sets[set_of(name)].template.0;
        self.pods.get(name).is_some_and(is_old) && self.can_roll(name)
    }

    pub fn can_roll(&self, pod: &str) -> bool {
        matches!(self.kind(pod), Kind::StatefulSet | Kind::DaemonSet)
    }

    /// The pods whose servers have crashed for good.
    pub fn broken(&self) -> impl Iterator<Item = &str> {
        self.pods.iter().filter(|(_, pod)| pod.up_at.is_none()).map(|(name, _)| name.as_str())
    }

    /// The pod of `set` that its controller would replace next.
    pub fn outdated(&self, set: &str) -> Option<&str> {
        let Set { replicas, revised, .. } = &self.sets[set];
        let mut names = (0..*replicas).rev().filter_map(|n| self.holder(&format!("{set}-{n}")));
        names.find(|name| self.pods[*name].created < *revised)
    }
}

/// As long as a real one.
pub fn uid(seed: impl ToString) -> String {
    format!("{:0>36}", seed.to_string())
}

pub fn set_of(pod: &str) -> &str {
    pod.rsplit_once('-').map_or(pod, |(set, _)| set)
}

/// Each pod has the labels `set`, and `row`, which cuts across sets and zones.
pub fn shard_of<'a>(label: Option<&str>, pod: &'a str) -> &'a str {
    match label {
        Some("set") => set_of(pod),
        Some("row") => ["even", "odd"][ordinal(pod) as usize % 2],
        _ => "",
    }
}

pub fn ordinal(pod: &str) -> u32 {
    let end = pod.rsplit_once('-').unwrap().1;
    let letter = || LETTERS.iter().position(|&letter| end.ends_with(char::from(letter)));
    end.parse().unwrap_or_else(|_| letter().unwrap() as u32)
}

/// What is no pod's name stays as it is.
pub fn place_of(pod: &str) -> String {
    let is_pod = pod.contains('-') && pod != "selected-pods";
    if is_pod { format!("{}-{}", set_of(pod), ordinal(pod)) } else { pod.to_owned() }
}
