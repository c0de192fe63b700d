//! What the tasks work on.

use jiff::SignedDuration;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::super::prelude::*;
use super::{PODS, ZONES};

#[derive(Clone, Debug)]
pub struct Ground {
    kinds: [Kind; 2],
    ordered: bool,
    min_ready: Duration,
    readiness: Readiness,
    boot: Duration,
    skew: SignedDuration,
    /// For each operator: its tasks name the first set, and not both.
    narrow: [bool; 2],
    selects: bool,
    /// Each set's template. The pods have template 0.
    templates: [u32; 2],
    broken: Vec<&'static str>,
}

pub fn ground() -> impl Strategy<Value = Ground> {
    let others = [0, 0, 1, 2].map(Kind::Deployment).into_iter().chain([Kind::DaemonSet; 3]);
    let kinds: Vec<_> = others.chain([Kind::StatefulSet; 10]).chain([Kind::Recreate]).collect();
    let probes = [4, 11].map(|lag| Readiness::Lags(secs(lag)));
    let readiness = select([&probes[..], &[Readiness::Exact, Readiness::Unprobed]].concat());
    let seconds = |choices: &'static [u64]| select(choices).prop_map(secs);
    let skew = select(&[0, 0, 180, -180][..]).prop_map(SignedDuration::from_secs);
    let times = (seconds(&[0, 0, 8]), seconds(&[0, 2, 12]), skew);
    let targets = ([0.15, 0.5].map(prop::bool::weighted), any::<bool>());
    let broken = prop_oneof![2 => Just(Vec::new()), 1 => vec(select(&PODS[..]), 1..3)];
    let template = || select(&[0, 1, 1][..]);
    let sets = ([select(kinds.clone()), select(kinds)], any::<bool>(), [template(), template()]);
    (sets, targets, readiness, times, broken).prop_map(
        |(sets, targets, readiness, times, broken)| {
            let ((kinds, ordered, templates), (narrow, selects)) = (sets, targets);
            let (min_ready, boot, skew) = times;
            Ground {
                kinds,
                ordered,
                min_ready,
                readiness,
                boot,
                skew,
                narrow,
                selects,
                templates,
                broken,
            }
        },
    )
}

impl Ground {
    pub fn world(self) -> World {
        let mut world = World::of(&[0, 1].map(|set| (ZONES[set], self.kinds[set])), 3);
        world.only = self.narrow.map(|narrow| narrow.then(|| ZONES[0].to_owned()));
        world.selects = self.selects;
        let cluster = &mut world.cluster;
        (cluster.ordered, cluster.min_ready) = (self.ordered, self.min_ready);
        (cluster.readiness, cluster.boot, cluster.skew) = (self.readiness, self.boot, self.skew);
        (0..2).for_each(|set| world.set_template(ZONES[set], self.templates[set]));
        self.broken.iter().for_each(|pod| world.set_ready(pod, false));
        world.start_operators();
        world
    }
}
