//! Each target is a world of its own, and they meet only in the pool's record.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use proptest::prelude::*;

use super::prelude::*;
use super::simulator::explore;
use crate::claim::TaskId;
use crate::pool::{self, Facts, Member, Record};

const STEP: Duration = Duration::from_millis(500);

type Members = BTreeMap<String, Member>;

#[derive(Default)]
struct Fleet {
    worlds: Vec<World>,
    arrivals: Vec<Timestamp>,
    record: Option<Record>,
    resume: bool,
    /// What a keeper saw in each of the last steps.
    views: VecDeque<Members>,
}

impl Fleet {
    fn of(pools: impl IntoIterator<Item = Value>) -> Self {
        let mut fleet = Self::default();
        pools.into_iter().for_each(|pool| _ = fleet.add(json!({"pool": pool})));
        fleet
    }

    fn add(&mut self, policy: Value) -> &mut World {
        let mut world = World::new(2);
        world.run_for(
            self.worlds
                .first()
                .map_or(Duration::ZERO, |it| crate::time::between(world.now, it.now)),
        );
        world.submit(&["restart"], policy);
        self.arrivals.push(world.now);
        self.worlds.push_mut(world)
    }

    fn members(&self) -> Members {
        let member = |(index, world): (usize, &World)| {
            let (state, uid) = (&world.tasks[0].state, format!("{index:02}"));
            let ledger = state.ledger();
            let member = Member {
                id: TaskId { uid: uid.clone(), namespace: uid.clone(), ..state.id.clone() },
                terms: state.policy.as_ref().unwrap().pool.clone().unwrap(),
                created: state.created,
                arrived: self.arrivals[index],
                ticket: ledger.and_then(|it| it.pool.clone()),
                has_started: state.run().is_some(),
                end: ledger.and_then(|it| it.end.as_ref()).map(|end| (end.at, end.reason)),
            };
            (uid, member)
        };
        self.worlds.iter().enumerate().map(member).collect()
    }

    /// The keeper goes by a view that is `lag` steps old. If it `crashes`, that is after its write.
    fn step(&mut self, lag: usize, crashes: bool) {
        self.worlds.iter_mut().for_each(|world| world.run_for(STEP));
        self.views.push_front(self.members());
        self.views.truncate(8);
        let members = &self.views[lag.min(self.views.len() - 1)];
        let facts = facts(self.worlds[0].now, members, std::mem::take(&mut self.resume));
        let stored = serde_json::to_string(&self.record.take().unwrap_or_default()).unwrap();
        self.record = pool::decide(&serde_json::from_str(&stored).unwrap(), &facts).record;
        let mut standings = pool::standings(&self.record.clone().unwrap_or_default(), &facts);
        for (index, world) in self.worlds.iter_mut().enumerate().filter(|_| !crashes) {
            let standing = standings.remove(&format!("{index:02}"));
            if world.tasks[0].state.pool != standing {
                world.edit(0, |task| task.state.pool = standing);
            }
        }
    }

    fn run_for(&mut self, time: Duration) {
        (0..time.div_duration_f32(STEP) as usize).for_each(|_| self.step(0, false));
    }

    /// The targets that have had work, in the order in which it began.
    fn order(&self) -> Vec<usize> {
        let began = |(index, world): (usize, &World)| Some((world.effects.first()?.started, index));
        let begun: std::collections::BTreeSet<_> =
            self.worlds.iter().enumerate().filter_map(began).collect();
        begun.into_iter().map(|(_, index)| index).collect()
    }

    /// The most targets that had work under way at one time.
    fn peak(&self) -> usize {
        let is_busy =
            |world: &&World, at| world.effects.iter().any(|it| it.started <= at && at < it.ends);
        let starts =
            self.worlds.iter().flat_map(|world| &world.effects).map(|effect| effect.started);
        starts
            .map(|at| self.worlds.iter().filter(|world| is_busy(world, at)).count())
            .max()
            .unwrap_or(0)
    }
}

fn facts(now: Timestamp, members: &Members, resume: bool) -> Facts<'_> {
    let (pool, namespace, controller, over) = ("p", "ops", "tasks", const { &BTreeMap::new() });
    Facts { is_first: false, now, pool, namespace, controller, members, over, resume }
}

fn pool(max_running: usize, wave: i32) -> Value {
    json!({"name": "p", "maxRunning": max_running, "wave": wave})
}

#[test]
fn the_strictest_limit_holds_and_members_that_wait_say_for_what() {
    let mut fleet = Fleet::of([pool(9, 0), pool(9, 0), pool(2, 0), pool(9, 1)]);
    fleet.run_for(secs(8));
    fleet.worlds[2].assert_waits(
        0,
        Reason::AwaitingPool,
        "maxRunning is 2; running are 00/t0, 01/t0",
    );
    fleet.worlds[3].assert_waits(0, Reason::AwaitingPool, "wave 0 of pool p");
    fleet.run_for(mins(3));
    assert_eq!((fleet.order(), fleet.peak()), (vec![0, 1, 2, 3], 2));
}

#[test]
fn a_lower_wave_that_arrives_a_moment_later_goes_first() {
    let mut fleet = Fleet::of([pool(2, 1)]);
    fleet.run_for(secs(1));
    fleet.add(json!({"pool": pool(2, 0)}));
    fleet.run_for(mins(3));
    assert_eq!((fleet.order(), fleet.peak()), (vec![1, 0], 1));
}

#[test]
fn a_failure_stops_the_pool_until_it_is_resumed_and_the_next_stops_it_again() {
    let mut fleet = Fleet::of([(); 3].map(|()| pool(1, 0)));
    fleet.worlds[..2]
        .iter_mut()
        .for_each(|it| _ = it.command("restart").on("before", &[Outcome::Fail]));
    for stopped in [1, 2] {
        fleet.run_for(mins(3));
        assert_eq!(fleet.order().len(), stopped);
        let why = format!(
            "since 0{}/t0 did not succeed; to go on, run kubectl task resume-pool p -n ops",
            stopped - 1
        );
        fleet.worlds[2].assert_waits(0, Reason::PoolStopped, &why);
        fleet.resume = true;
    }
    fleet.run_for(mins(2));
    fleet.worlds[2].assert_ended(0, Reason::Succeeded, "");
}

#[test]
fn a_wave_that_was_cancelled_or_failed_early_holds_the_next_however_many_failures_are_allowed() {
    for cancels in [true, false] {
        let lax = |wave| json!({"name": "p", "stopAfterFailures": 0, "wave": wave});
        let mut fleet = Fleet::of([lax(0), lax(0), lax(1)]);
        let first = &mut fleet.worlds[0];
        if cancels {
            first.annotate(0, CANCEL, "true")
        } else {
            first.tasks[0].jobs.clear()
        }
        fleet.run_for(mins(3));
        assert_eq!(fleet.order(), [1]);
        fleet.worlds[2].assert_waits(0, Reason::PoolStopped, "00/t0");
    }
}

#[test]
fn a_member_that_waits_for_a_person_frees_its_place_and_waits_for_another() {
    let mut fleet = Fleet::default();
    fleet.add(json!({"pool": pool(1, 0), "canary": {"approval": true}}));
    fleet
        .add(json!({"pool": pool(1, 0)}))
        .command("restart")
        .on("db-1", &[Outcome::SucceedAfter(mins(5))]);
    fleet.run_for(mins(2));
    assert_eq!(fleet.order(), [0, 1]);
    let writes = fleet.worlds[0].writes;
    fleet.run_for(mins(1));
    assert_eq!(fleet.worlds[0].writes, writes);
    fleet.worlds[0].annotate(0, APPROVE, "restart/canary");
    fleet.run_for(secs(20));
    fleet.worlds[0].assert_waits(0, Reason::AwaitingPool, "running are 01/t0");
    fleet.run_for(mins(6));
    fleet.worlds[0].assert_ended(0, Reason::Succeeded, "");
    assert_eq!(fleet.peak(), 1);
}

#[test]
fn a_member_that_waits_for_its_pool_holds_no_task_of_its_target_and_one_in_a_queue_no_place() {
    let mut fleet = Fleet::of([pool(1, 0), pool(1, 0), pool(1, 0)]);
    fleet.worlds[1].command("flush").takes = mins(30);
    fleet.worlds[1].submit(&["flush"], json!({}));
    fleet.run_for(mins(3));
    assert_eq!(fleet.worlds[1].touched(), ["db-0"]);
    fleet.worlds[1].assert_waits(0, Reason::Queued, "t1");
    fleet.worlds[2].assert_ended(0, Reason::Succeeded, "");
}

#[test]
fn no_more_run_than_the_pool_allows_under_crashes_pauses_and_stale_views() {
    let turns = prop::collection::vec((0..8_usize, 0..40_usize, 0..5_usize), 300);
    explore(40, ([0..2, 0..2, 0..2, 0..2, 0..2], turns), |(waves, turns)| {
        let mut fleet = Fleet::of(waves.map(|wave| pool(2, wave)));
        for world in &mut fleet.worlds {
            world.command("restart").recoverable = true;
        }
        for (lag, event, index) in turns {
            let world = &mut fleet.worlds[index];
            match event {
                0 => world.crash(),
                1..=2 => world.annotate(0, PAUSED, "true"),
                3..=7 => world.unannotate(0, PAUSED),
                8 => world.faults.push_back(Some(Fault::Refuse)),
                _ => {}
            }
            fleet.step(lag, event > 30);
        }
        fleet.worlds.iter_mut().for_each(|world| world.unannotate(0, PAUSED));
        fleet.run_for(mins(4));
        fleet.worlds.iter().for_each(|world| world.assert_ended(0, Reason::Succeeded, ""));
        assert!(fleet.peak() <= 2);
        let of_wave = |wave| {
            fleet
                .worlds
                .iter()
                .zip(waves)
                .filter(move |it| it.1 == wave)
                .flat_map(|it| &it.0.effects)
        };
        assert!(of_wave(0).all(|early| of_wave(1).all(|late| early.ends <= late.started)));
        assert!(fleet.record.unwrap().places.is_empty());
    });
}

#[test]
fn a_stopped_pool_without_members_is_remembered_for_thirty_days() {
    let failure = pool::Failure { task: "db/a".to_owned(), wave: 0, cancelled: false };
    let stored = Record { failures: [("1".to_owned(), failure)].into(), ..Record::default() };
    let now = Timestamp::UNIX_EPOCH;
    let record = pool::decide(&stored, &facts(now, &Members::new(), false)).record.unwrap();
    let is_expired = |days: u32| record.is_expired(now + mins(24 * 60) * days);
    assert_eq!(
        [is_expired(29), is_expired(31), stored.is_expired(Timestamp::MAX)],
        [false, true, false]
    );
}

#[test]
fn a_member_that_is_paused_before_a_retry_frees_its_place() {
    let mut fleet = Fleet::default();
    let first = fleet.add(json!({"pool": pool(1, 0), "retryDelay": "1m"}));
    first.register("restart", &[Mode::Polled]).on("db-0", &[Outcome::Flake]);
    fleet.add(json!({"pool": pool(1, 0)}));
    fleet.run_for(secs(30));
    fleet.worlds[0].assert_waits(0, Reason::RetryBackoff, "");
    fleet.worlds[0].annotate(0, PAUSED, "true");
    fleet.run_for(mins(3));
    fleet.worlds[1].assert_ended(0, Reason::Succeeded, "");
    fleet.worlds[0].unannotate(0, PAUSED);
    fleet.run_for(mins(2));
    fleet.worlds[0].assert_ended(0, Reason::Succeeded, "");
}

#[test]
fn a_member_that_waits_for_its_place_again_keeps_its_checkpoint() {
    let mut fleet = Fleet::default();
    let command = fleet.add(json!({"pool": pool(1, 0)})).register("restart", &[Mode::Blocking]);
    command.repeatable().on("db-0", &[Outcome::Hang]).job.steps[0].resumable = true;
    fleet.add(json!({"pool": pool(1, 0)}));
    fleet.run_for(secs(10));
    fleet.worlds[0].annotate(0, PAUSED, "true");
    fleet.run_for(secs(1));
    fleet.worlds[0].reach_checkpoint(0, 131);
    fleet.worlds[1].run_for(secs(2));
    fleet.run_for(secs(5));
    fleet.worlds[0].unannotate(0, PAUSED);
    fleet.run_for(secs(5));
    fleet.worlds[0].assert_waits(0, Reason::AwaitingPool, "01/t0");
    fleet.run_for(mins(3));
    fleet.worlds[0].assert_ended(0, Reason::Succeeded, "");
    assert_eq!(fleet.worlds[0].work().nth(1).unwrap().checkpoint.as_deref(), Some("131"));
    assert_eq!(fleet.peak(), 1);
}

#[test]
fn a_wave_that_another_controller_has_left_behind_names_its_cure() {
    let mut fleet = Fleet::of([pool(1, 1)]);
    let controllers = [("runs".to_owned(), Some(0))].into();
    fleet.record = Some(Record { controllers, ..Record::default() });
    fleet.run_for(mins(1));
    fleet.worlds[0].assert_waits(0, Reason::AwaitingPool, "kubectl task resume-pool p -n ops");
    fleet.resume = true;
    fleet.run_for(mins(2));
    fleet.worlds[0].assert_ended(0, Reason::Succeeded, "");
}
