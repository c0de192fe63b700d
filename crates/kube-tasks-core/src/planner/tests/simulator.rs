//! Random tasks under random faults. The world checks the promises as it goes.
//!
//! The runs are the same every time. Set `SIMULATOR_SEED` to a number for others, and
//! `SIMULATOR_CASES` for more of them.

mod actions;
mod commands;
mod ground;
mod healing;

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, RngSeed, TestError, TestRunner};

use self::actions::{Action, Submission, act, action, fault, lag, submission};
use self::commands::command;
use self::ground::{Ground, ground};
use self::healing::heal;
use super::prelude::*;
use super::world::Event;

const ZONES: [&str; 2] = ["a", "b"];
const PODS: [&str; 6] = ["a-0", "a-1", "a-2", "b-0", "b-1", "b-2"];
const COMMANDS: [&str; 2] = ["x", "y"];

/// Runs `test` on `cases` values, and shrinks the first that fails and tells its story.
pub fn explore<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let cases = std::env::var("SIMULATOR_CASES").map_or(cases, |cases| cases.parse().unwrap());
    let seed = std::env::var("SIMULATOR_SEED").map_or(0, |seed| seed.parse().unwrap());
    // The default generator would take a third of the time.
    let (rng_algorithm, rng_seed) = (RngAlgorithm::XorShift, RngSeed::Fixed(seed));
    let config =
        Config { cases, rng_algorithm, rng_seed, failure_persistence: None, ..Config::default() };
    let result = TestRunner::new(config).run(&strategy, |value| {
        test(value);
        Ok(())
    });
    if let Err(TestError::Fail(why, value)) = result {
        println!("seed {seed} fails: {why}\n{value:?}");
        super::story::begin();
        test(value);
        panic!("it fails only at times: {why}");
    }
    result.unwrap();
}

#[derive(Clone, Debug)]
pub struct Scenario {
    commands: [Command; 2],
    lag: Duration,
    ground: Ground,
    /// The first writes come too quickly for an action to aim at them.
    faults: Vec<Option<Fault>>,
    keeps: Vec<bool>,
    tasks: Vec<Submission>,
    /// Each after a wait in milliseconds.
    actions: Vec<(u64, Action)>,
}

pub fn scenario(operators: usize) -> impl Strategy<Value = Scenario> {
    let wait = prop_oneof![0..40_u64, 0..600_u64, 0..600_u64, 0..10_000_u64];
    let actions = vec((wait, action(operators)), 0..24);
    let writes = (vec(weighted(0.1, fault()), 0..40), vec(prop::bool::weighted(0.9), 0..100));
    let cluster = (lag(), ground());
    ([command(), command()], cluster, writes, vec(submission(operators), 1..4), actions).prop_map(
        |(commands, (lag, ground), (faults, keeps), tasks, actions)| Scenario {
            commands,
            lag,
            ground,
            faults,
            keeps,
            tasks,
            actions,
        },
    )
}

impl Scenario {
    /// The world after the last action.
    pub fn play(self) -> World {
        let mut world = self.ground.world();
        world.commands = COMMANDS.map(str::to_owned).into_iter().zip(self.commands).collect();
        (world.lag, world.faults, world.keeps) = (self.lag, self.faults.into(), self.keeps.into());
        let submissions = self.tasks.into_iter().map(|task| (0, Action::Submit(task)));
        // As events, they also come while an operator waits for a write.
        let mut elapsed = Duration::ZERO;
        for (millis, action) in submissions.chain(self.actions) {
            elapsed += Duration::from_millis(millis);
            world.schedule(world.now + elapsed, Event::Act(Box::new(|world| act(world, action))));
        }
        world.run_for(elapsed);
        world
    }
}

#[test]
fn the_promises_hold_under_faults_and_every_task_ends_with_one_operator() {
    simulate(1);
}

#[test]
fn the_promises_hold_under_faults_and_every_task_ends_with_two_operators() {
    simulate(2);
}

fn simulate(operators: usize) {
    explore(1_500, scenario(operators), |scenario| {
        let mut world = scenario.play();
        // A restart that hangs leaves its pod down, so once is not enough.
        for _ in 0..60 {
            heal(&mut world);
            world.run_for(mins(2));
            assert!(world.rounds < 20_000, "the planner is busy for ever: {:#?}", world.statuses());
            if world.is_done() && world.now > world.troubled_until + mins(2) {
                break;
            }
        }
        let waits = world.statuses().into_iter().flat_map(|it| &it.waiting).map(|it| &it.message);
        assert!(world.is_done(), "a task hangs: {:?}", Vec::from_iter(waits));
        world.faults.clear();
        let writes = world.writes;
        (0..2).for_each(|operator| world.crash_for(operator, secs(1)));
        world.finish();
        assert_eq!(world.writes, writes, "an idle operator writes");
        (0..world.tasks.len()).for_each(|task| world.check_cleanup(task));
        for task in world.tasks.iter().filter(|task| task.state.deleted.is_none()) {
            assert!(task.status.phase.is_some_and(Phase::is_final));
            assert!(!world.holders().contains(&*task.state.id.name), "the claim outlives its task");
        }
    });
}
