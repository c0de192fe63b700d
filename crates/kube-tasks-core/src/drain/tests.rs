use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::time::after;

/// `db-0` leads, and each pod has a node of its own.
struct Case {
    observed: Observed,
    memory: Memory,
}

impl Case {
    fn new(count: usize) -> Self {
        let pod = |n| Pod {
            name: format!("db-{n}"),
            uid: Some(format!("uid-{n}")),
            is_member: true,
            shard: Some(String::new()),
            is_ready: true,
            is_available: true,
            needs_hand_over: Some(n == 0),
            is_free: n != 0,
            ..Pod::default()
        };
        let now = Timestamp::from_second(1_000_000).unwrap();
        let observed = Observed {
            now,
            namespace: "prod".to_owned(),
            pods: (0..count).map(pod).collect(),
            missing: 0,
            max_unavailable: Amount::Count(1),
            asked: Some(now),
            closing: BTreeSet::new(),
            is_unguarded: false,
            delay: Duration::from_secs(15),
            run: None,
        };
        Self { observed, memory: Memory::default() }
    }

    /// Three pods, and a run that moves the first.
    fn moving(is_repeatable: bool) -> Self {
        let mut case = Self::new(3);
        case.memory.moves.is_repeatable = is_repeatable;
        case.drain(0).after(15);
        case.start("1");
        case
    }

    fn drain(&mut self, pod: usize) -> &mut Self {
        self.observed.pods[pod].draining = Some(format!("node-{pod}"));
        self
    }

    /// Decides now, and again when `seconds` have passed and the pods have been asked anew.
    fn after(&mut self, seconds: u64) -> Decision {
        decide(&self.observed, &mut self.memory);
        self.observed.now = after(self.observed.now, Duration::from_secs(seconds));
        self.observed.asked = self.observed.asked.and(Some(self.observed.now));
        decide(&self.observed, &mut self.memory)
    }

    /// Admits a run, and returns its pods.
    fn start(&mut self, key: &str) -> Vec<String> {
        self.observed.run = Some(LastRun {
            key: key.to_owned(),
            has_started: true,
            has_pending_pods: true,
            end: None,
            failed: BTreeSet::new(),
            remark: Remark::new("GateClosed", "it lags"),
            is_degraded: false,
        });
        Vec::from_iter(self.memory.moves.plan())
    }

    fn end(&mut self, end: RunEnd, failed: &[&str]) {
        let run = self.observed.run.as_mut().unwrap();
        run.end = Some((end, self.observed.now));
        run.failed = failed.iter().map(|&pod| pod.to_owned()).collect();
    }
}

fn is_closed(decision: &Decision) -> bool {
    decision.shards[""].min_available == CLOSED
}

fn degraded(decision: &Decision) -> &str {
    decision.standing.degraded.as_ref().map_or("", |remark| &remark.reason)
}

#[test]
fn a_pod_is_free_only_once_it_has_said_no() {
    let mut case = Case::new(4);
    case.observed.pods[1].needs_hand_over = None;
    (case.observed.pods[2].is_free, case.observed.pods[2].out) =
        (false, Some(Out::Run("t".into())));
    assert_eq!(Vec::from_iter(case.after(0).free), ["db-3"]);
}

#[test]
fn a_shard_that_a_run_has_closed_opens_only_on_later_answers() {
    let mut case = Case::new(3);
    case.observed.pods[0].out = Some(Out::Run("Lease db-roll-1".into()));
    case.after(1);
    case.observed.now = after(case.observed.now, Duration::from_secs(1));
    assert!(is_closed(&decide(&case.observed, &mut case.memory)));
    case.observed.pods[0].out = None;
    let stale = decide(&case.observed, &mut case.memory);
    assert!(is_closed(&stale) && stale.wants_answers);
    assert_eq!(case.after(1).shards[""].min_available, 1);
}

#[test]
fn a_shard_is_closed_between_two_primaries_and_open_if_it_has_none_for_good() {
    let mut case = Case::new(3);
    case.observed.max_unavailable = Amount::Count(2);
    case.after(1);
    case.observed.pods[0].is_ready = false;
    assert!(is_closed(&case.after(3600)));
    (case.observed.pods[0].is_ready, case.observed.pods[0].needs_hand_over) = (true, Some(true));
    case.after(1);
    case.observed.pods[0].needs_hand_over = Some(false);
    assert!(is_closed(&case.after(59)));
    assert!(!is_closed(&case.after(2)));
}

#[test]
fn a_cordon_that_is_lifted_in_time_moves_nothing_and_the_next_starts_anew() {
    let mut case = Case::new(3);
    let waiting = case.drain(0).after(14);
    assert_eq!((waiting.run, waiting.standing.pods), (None, vec!["db-0".to_owned()]));
    case.observed.pods[0].draining = None;
    assert_eq!(case.after(1).standing, Standing::default());
    assert_eq!(case.drain(0).after(14).run, None);
    assert_eq!(case.after(1).run.unwrap(), "1");
}

#[test]
fn a_run_keeps_its_key_until_it_is_needless_or_lacks_a_pod() {
    let mut case = Case::new(4);
    case.observed.pods[1].needs_hand_over = Some(true);
    case.drain(0).after(15);
    assert_eq!(case.start("1"), ["db-0"]);
    case.observed.pods[0].needs_hand_over = Some(false);
    assert_eq!(case.after(1).run.unwrap(), "1");
    assert_eq!(case.drain(1).after(15).run.unwrap(), "2");
    (case.observed.pods[0].draining, case.observed.pods[1].draining) = (None, None);
    assert_eq!(case.after(1).run.unwrap(), "2");
}

#[test]
fn a_drain_that_is_held_says_why_and_after_five_minutes_how_to_get_out() {
    let mut case = Case::moving(false);
    let early = case.after(284);
    assert_eq!(degraded(&early), "");
    let expected = "db-0 has held node node-0 since 1970-01-12T13:46:40Z: it lags";
    assert_eq!(early.standing.progressing.unwrap(), Remark::new("GateClosed", expected));
    let late = case.after(1).standing.degraded.unwrap();
    assert!(
        late.reason == "HeldTooLong" && late.message.ends_with("kubectl delete pod db-0 -n prod")
    );
}

#[test]
fn the_only_pod_is_never_moved() {
    let decision = Case::new(1).drain(0).after(60);
    assert_eq!((degraded(&decision), &decision.run), ("NoOtherPod", &None));
}

#[test]
fn a_failed_pod_gets_another_run_only_if_its_steps_are_repeatable_or_the_node_is_drained_anew() {
    for is_repeatable in [false, true] {
        let mut case = Case::moving(is_repeatable);
        case.end(RunEnd::Failed, &["db-0"]);
        assert_eq!(case.after(4).run, None);
        let later = case.after(1);
        assert_eq!(
            (later.run.is_some(), degraded(&later) == "GivenUp"),
            (is_repeatable, !is_repeatable)
        );
        case.observed.pods[0].draining = None;
        case.after(1);
        assert_eq!(case.drain(0).after(15).run.unwrap(), "2");
    }
}

#[test]
fn a_cancel_stands() {
    let mut case = Case::moving(true);
    case.end(RunEnd::Cancelled, &[]);
    assert_eq!(case.after(3600).run, None);
}

#[test]
fn an_heir_leaves_its_cordoned_node_first() {
    let mut case = Case::new(2);
    case.drain(0).drain(1).after(15);
    assert_eq!(case.start("1"), ["db-1"]);
}

#[test]
fn a_free_pod_is_moved_only_if_a_roll_keeps_it_from_being_evicted() {
    let mut case = Case::new(3);
    assert_eq!(case.drain(1).after(3600).standing, Standing::default());
    case.observed.pods[2].out = Some(Out::Run("Lease db-roll-1".into()));
    case.after(15);
    assert_eq!(case.start("1"), ["db-1"]);
}

#[test]
fn no_pod_is_removed_from_its_node_twice() {
    let mut case = Case::new(3);
    case.observed.asked = None;
    case.drain(0).after(15);
    case.start("1");
    assert!(case.memory.moves.removes("node-0", "uid-0", Leaver::default()));
    case.memory.moves.note_removal("node-0", "uid-0");
    case.observed.pods[0].uid = None;
    case.after(1);
    case.observed.pods[0].uid = Some("successor".to_owned());
    case.after(1);
    case.end(RunEnd::Succeeded, &[]);
    assert!(!case.memory.moves.removes("node-0", "successor", Leaver::default()));
    case.memory.moves.note_stay("node-0", "successor");
    let decision = case.after(3600);
    assert_eq!((degraded(&decision), &decision.run), ("PodCameBack", &None));
}

#[test]
fn a_pinned_pod_is_removed_only_if_it_is_broken_or_its_label_has_outlasted_a_hand_over() {
    let (mut moves, pinned) = (Moves::default(), Leaver { is_pinned: true, ..Leaver::default() });
    let labelled = Leaver { is_labelled: true, ..pinned };
    assert!(moves.removes("node", "uid", Leaver { is_broken: true, ..pinned }));
    assert!(!moves.removes("node", "uid", labelled));
    moves.note_stay("node", "uid");
    assert!(moves.removes("node", "uid", labelled) && !moves.removes("node", "uid", pinned));
}

#[test]
fn a_task_keeps_a_pod_that_falls_silent_and_gets_a_successor_that_says_no() {
    let mut case = Case::new(3);
    case.observed.pods[1].out = Some(Out::Task("t".into()));
    for (is_free, answer, is_to_be_free) in [
        (true, None, true),
        (true, Some(true), false),
        (false, None, false),
        (false, Some(false), true),
    ] {
        (case.observed.pods[1].is_free, case.observed.pods[1].needs_hand_over) = (is_free, answer);
        assert_eq!(case.after(1).free.contains("db-1"), is_to_be_free, "{is_free} {answer:?}");
    }
    assert_eq!(case.after(1).shards[""].min_available, 1);
    case.observed.pods[1].is_entered_as_held = true;
    assert_eq!(case.after(1).shards[""].min_available, 2);
}

#[test]
fn a_run_that_has_not_started_gives_way_once_the_drain_is_lifted() {
    let mut case = Case::moving(false);
    case.observed.run.as_mut().unwrap().has_started = false;
    assert_eq!(case.after(60).run.unwrap(), "1");
    case.observed.pods[0].draining = None;
    assert_eq!(case.after(1).run.unwrap(), "2");
}

#[test]
fn a_cancel_does_not_hold_a_drain_that_begins_in_the_same_second() {
    let mut case = Case::moving(false);
    case.end(RunEnd::Cancelled, &[]);
    assert_eq!(degraded(&case.after(0)), "GivenUp");
    case.observed.pods[0].draining = None;
    case.after(0);
    assert_eq!(case.drain(0).after(15).run.unwrap(), "2");
}

#[test]
fn a_broken_pod_is_moved_only_if_its_shard_is_closed() {
    for (pod, is_moved) in [(0, true), (1, false)] {
        let mut case = Case::new(3);
        let broken = &mut case.observed.pods[pod];
        (broken.is_ready, broken.is_available, broken.needs_hand_over) =
            (false, false, Some(false));
        assert_eq!(case.drain(pod).after(15).run.is_some(), is_moved);
    }
}

#[test]
fn the_pod_of_a_job_is_named_while_a_budget_holds_it() {
    let mut case = Case::new(4);
    case.observed.asked = None;
    case.observed.pods[3].is_member = false;
    assert_eq!(case.drain(3).after(60).standing, Standing::default());
    case.observed.pods[1].is_available = false;
    assert_eq!(case.after(60).standing.pods, ["db-3"]);
    case.observed.pods[3].is_free = false;
    let decision = case.after(60);
    assert_eq!((degraded(&decision), &decision.run), ("ForeignPod", &None));
}

#[test]
fn the_next_process_knows_what_may_run_again_and_what_was_moved() {
    for is_repeatable in [false, true] {
        let mut case = Case::moving(is_repeatable);
        case.memory.moves.note_removal("node-0", "uid-0");
        case.end(RunEnd::Failed, &["db-0"]);
        case.after(1);
        let record = std::mem::take(&mut case.memory.moves).record().unwrap();
        case.memory.moves.recall(&record);
        assert_eq!(case.after(60).run.is_some(), is_repeatable);
        assert!(!case.memory.moves.removes("node-0", "successor", Leaver::default()));
    }
}

#[test]
fn a_label_counts_as_news_only_if_it_has_gone_since_the_steps_began() {
    let mut case = Case::new(3);
    case.observed.asked = None;
    case.observed.pods[0].out = Some(Out::Drain("Lease db-node-drain-1".into()));
    case.drain(0).after(1);
    assert!(!case.memory.moves.was_unlabelled("node-0", "uid-0"));
    for is_free in [true, false] {
        case.observed.pods[0].is_free = is_free;
        case.after(1);
    }
    assert!(case.memory.moves.was_unlabelled("node-0", "uid-0"));
    case.memory.moves.note_beginning("node-0", "uid-0");
    assert!(!case.memory.moves.was_unlabelled("node-0", "uid-0"));
}

#[test]
fn a_missing_target_is_reported_after_ten_seconds_and_keeps_its_budgets_for_five_minutes() {
    let at = |second| Timestamp::from_second(second).unwrap();
    for (now, is_told, keeps_budgets, wake) in
        [(9, false, true, Some(10)), (10, true, true, Some(300)), (300, true, false, None)]
    {
        let it = Absence::of("StatefulSet db", at(0), at(now));
        assert_eq!(
            (it.standing.degraded.is_some(), it.keeps_budgets, it.wake),
            (is_told, keeps_budgets, wake.map(at))
        );
    }
}

fn any_pod() -> impl Strategy<Value = (bool, Option<bool>, u8, Option<Out>)> {
    let out = prop::option::weighted(0.1, Just(Out::Left("t".to_owned())));
    (
        prop::bool::weighted(0.9),
        prop::option::weighted(0.9, prop::bool::weighted(0.3)),
        0..12_u8,
        out,
    )
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(0), failure_persistence: None, cases: 3000, ..Config::default() })]

    /// The budget is worked out as the disruption controller does it.
    #[test]
    fn an_open_budget_allows_just_what_max_unavailable_has_left(
        states in vec(any_pod(), 1..8), limit in 1..4_usize, missing in 0..2_usize,
    ) {
        let mut case = Case::new(states.len());
        (case.observed.max_unavailable, case.observed.missing) = (Amount::Count(limit), missing);
        for (pod, (is_member, answer, health, out)) in case.observed.pods.iter_mut().zip(states) {
            (pod.is_member, pod.needs_hand_over, pod.out) = (is_member, answer, out);
            (pod.is_ready, pod.is_available) = (health > 1, health > 2);
            pod.uid.take_if(|_| health == 0);
        }
        let (decision, pods) = (case.after(1), &case.observed.pods);
        let Some(room) = decision.shards.get("").filter(|it| it.min_available != CLOSED) else { return Ok(()) };
        let healthy = pods.iter().filter(|pod| pod.is_ready && decision.free.contains(&pod.name)).count();
        let down = pods.iter().filter(|pod| pod.is_member && (!pod.is_available || pod.out.is_some())).count();
        let left = limit.saturating_sub(down + missing);
        prop_assert_eq!(healthy.saturating_sub(room.min_available), left.min(healthy));
        prop_assert_eq!(room.lack.is_some(), left == 0);
    }
}
