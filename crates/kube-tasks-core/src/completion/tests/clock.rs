//! Deliveries on a simulated clock. Every second is a watch event, and a restart of the operator.

use std::ops::Range;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;

use super::{at, job};
use crate::RetryPolicy;
use crate::completion::*;

struct World {
    rules: Rules,
    job: Job,
    earlier: Earlier,
    /// All that outlives a step.
    stored: Option<String>,
    sent: Vec<i64>,
    deleted: Option<i64>,
    wake: Option<jiff::Timestamp>,
}

impl World {
    fn new() -> Self {
        let rules = Rules { delete_after: Some(Duration::ZERO), ..Rules::default() };
        let job = job(json!({"ttlSecondsAfterFinished": 5}), &[("Complete", "")]);
        let (earlier, stored, sent, deleted, wake) = Default::default();
        Self { rules, job, earlier, stored, sent, deleted, wake }
    }

    fn delivery(&self) -> Option<Delivery> {
        self.stored.as_ref().map(|text| serde_json::from_str(text).unwrap())
    }

    fn state(&self) -> (State, u32) {
        self.delivery().map(|it| (it.state, it.attempts)).unwrap()
    }

    /// The receiver's `None` is a crash of the operator.
    fn run(&mut self, seconds: Range<i64>, receiver: impl Fn(i64) -> Option<Verdict>) {
        for second in seconds {
            let (now, mut answer) = (at(second), None);
            while self.deleted.is_none() {
                let (job, stored) = (&self.job, self.delivery());
                let ending = ending(job, &[], None, now);
                let (stored, earlier) = (stored.as_ref(), self.earlier);
                let facts = Facts { now, job, stored, ending, earlier, answer: answer.as_ref() };
                let next = match decide(&self.rules, facts) {
                    DeliveryAction::Wait(wake) => {
                        self.wake = wake;
                        break;
                    }
                    DeliveryAction::Delete => {
                        self.deleted = Some(second);
                        break;
                    }
                    DeliveryAction::Store(next) => next,
                    DeliveryAction::Send(next) => {
                        self.sent.push(second);
                        let attempted_at = next.attempted_at;
                        let of = |verdict| Answer { attempted_at, ended_at: now, verdict };
                        answer = receiver(second).map(of);
                        next
                    }
                };
                self.stored = Some(serde_json::to_string(&next).unwrap());
                self.job.metadata.annotations = None;
            }
        }
    }
}

fn down(_: i64) -> Option<Verdict> {
    Some(Verdict::Failed("down".to_owned()))
}

fn up(_: i64) -> Option<Verdict> {
    Some(Verdict::Acknowledged)
}

#[test]
fn the_default_attempts_outlast_an_outage_of_an_hour() {
    let mut world = World::new();
    world.run(0..3600, down);
    assert_eq!((world.state(), world.deleted), ((State::Pending, 9), None));
    assert_eq!((world.wake, world.delivery().unwrap().ttl), (Some(at(4693)), Some(5)));
    world.run(3600..9000, up);
    assert_eq!(world.sent, [0, 1, 4, 13, 40, 121, 364, 1093, 2893, 4693]);
    assert_eq!((world.state(), world.deleted), ((State::Delivered, 10), Some(4693)));
}

#[test]
fn a_delivery_that_is_given_up_keeps_its_job_until_it_is_asked_for_again() {
    let mut world = World::new();
    world.rules.retry = world.rules.retry.with_retries(2);
    world.run(0..9000, down);
    assert_eq!((world.state(), world.deleted, world.wake), ((State::GivenUp, 3), None, None));
    let completion = world.delivery().unwrap().completion;

    world.job = job(json!({}), &[("Failed", "Changed")]);
    world.job.metadata.annotations = Some([(REDELIVER.to_owned(), String::new())].into());
    world.run(9000..9001, down);
    assert_eq!(world.delivery().unwrap().ttl, Some(5));
    world.run(9001..9100, up);
    assert_eq!(world.sent, [0, 1, 4, 9000, 9001]);
    assert_eq!((world.delivery().unwrap().completion, world.deleted), (completion, Some(9001)));
}

#[test]
fn a_hopeless_attempt_is_the_last() {
    let mut world = World::new();
    world.run(0..100, |_| Some(Verdict::Hopeless("no URL".to_owned())));
    assert_eq!(world.state(), (State::GivenUp, 1));
}

#[test]
fn a_crash_costs_no_attempt_and_shortens_no_wait() {
    let mut world = World::new();
    world.rules.retry = RetryPolicy::exponential(1, Duration::from_secs(100));
    world.run(0..150, |_| None);
    world.run(150..201, down);
    world.run(201..301, |_| None);
    world.run(301..999, up);
    assert_eq!(world.sent, [0, 100, 200, 300, 330]);
    assert_eq!(world.state(), (State::Delivered, 2));
}

#[test]
fn a_deletion_is_held_for_a_bounded_time_with_one_last_attempt() {
    for (conditions, sent) in [
        (&[("Complete", "")][..], &[0, 1, 4, 13, 40, 121, 364, 600][..]),
        (&[], &[0, 1, 4, 13, 30]),
    ] {
        let mut world = World::new();
        world.job = job(json!({}), conditions);
        world.job.metadata.deletion_timestamp = Some(Time(at(0)));
        world.run(0..9000, down);
        assert_eq!((&world.sent[..], world.state().0), (sent, State::GivenUp));
    }
}

#[test]
fn the_hold_counts_from_when_the_deletion_is_first_seen() {
    for conditions in [&[("Complete", "")][..], &[]] {
        let mut world = World::new();
        world.job = job(json!({}), conditions);
        world.job.metadata.deletion_timestamp = Some(Time(at(0)));
        world.run(5000..5020, down);
        world.run(5020..6000, up);
        assert_eq!(world.state(), (State::Delivered, 5));
    }
}

#[test]
fn the_wait_for_deletion_runs_from_the_end_of_the_work() {
    let mut world = World::new();
    world.rules.delete_after = Some(Duration::from_secs(100));
    world.run(90..91, up);
    assert_eq!((world.wake, world.delivery().unwrap().ttl), (Some(at(100)), None));
    world.run(91..300, up);
    assert_eq!(world.deleted, Some(100));
}

#[test]
fn another_reporters_attempts_and_acknowledgement_count() {
    for (attempts, delivered, sent, state) in [
        (1, true, 0, (State::Delivered, 1)),
        (8, false, 2, (State::GivenUp, 10)),
        (10, false, 0, (State::GivenUp, 10)),
    ] {
        let mut world = World { earlier: Earlier { attempts, delivered }, ..World::new() };
        world.run(0..9000, down);
        assert_eq!((world.sent.len(), world.state()), (sent, state));
    }
}
