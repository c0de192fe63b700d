//! Any ledger that can be planned reads back as it was written, whatever its names, values and times.
//!
//! No struct is made from a default here, so a new field has to be drawn too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Headway, *};
use crate::RetryPolicy;
use crate::pool::Ticket;
use crate::workload::WorkloadId;

const PIECES: [&str; 20] = [
    "db",
    "-",
    "-",
    "0",
    "1",
    "2",
    "07",
    "+1",
    "4294967295",
    "4294967296",
    ",",
    "..",
    ".",
    "{",
    "}",
    "\"",
    "\\",
    "\0\n",
    "é💥",
    "null",
];

/// SplitMix64.
struct Dice(u64);

impl Dice {
    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    fn below(&mut self, end: usize) -> usize {
        (self.bits() % end as u64) as usize
    }

    fn flag(&mut self) -> bool {
        self.below(2) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn maybe<T>(&mut self, draw: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.flag().then(|| draw(self))
    }

    fn some<T, C: FromIterator<T>>(&mut self, mut draw: impl FnMut(&mut Self) -> T) -> C {
        (0..self.below(4)).map(|_| draw(self)).collect()
    }

    fn number(&mut self) -> u64 {
        let any = self.bits();
        self.pick(&[0, 1, any, u64::MAX])
    }

    fn count(&mut self) -> u32 {
        self.number() as u32
    }

    fn index(&mut self) -> usize {
        self.number() as usize
    }

    fn text(&mut self) -> String {
        self.some(|dice| dice.pick(&PIECES))
    }

    fn time(&mut self) -> Timestamp {
        let any = Timestamp::from_nanosecond(i128::from(self.bits() as i64) * 20).unwrap();
        self.pick(&[Timestamp::MIN, Timestamp::UNIX_EPOCH, any, any, Timestamp::MAX])
    }

    fn json(&mut self) -> Value {
        match self.below(60) {
            0 => (0..90 + self.below(40)).fold(Value::Null, |inner, _| json!([inner])),
            1..8 => Value::Array(self.some(Self::json)),
            8..16 => Value::Object(self.some(|dice| (dice.text(), dice.json()))),
            16..24 => self.number().into(),
            24..32 => (self.bits() as i64).into(),
            32..40 => f64::from_bits(self.bits()).into(),
            40..48 => self.maybe(Self::flag).into(),
            _ => self.text().into(),
        }
    }

    fn reason(&mut self) -> Reason {
        self.pick(&[Reason::Queued, Reason::Succeeded, Reason::PodsGone, Reason::PodsOutdated])
    }

    fn ending(&mut self) -> Ending {
        self.pick(&[Ending::Succeeded, Ending::Failed, Ending::Skipped, Ending::Unknown])
    }

    fn cause(&mut self) -> Cause {
        use Cause::*;
        self.pick(&[Unseen, Unfinished, Cleanup, Retired, Unavailable, Gate, Untold])
    }

    fn retry(&mut self) -> RetryPolicy {
        let own =
            RetryPolicy::exponential(self.count(), Duration::from_millis(self.count().into()));
        if self.flag() { own } else { RetryPolicy::default() }
    }

    fn step(&mut self, role: Role) -> StepPlan {
        use Impact::*;
        StepPlan {
            name: self.text(),
            repeatable: self.flag(),
            resumable: self.flag(),
            impact: self.pick(&[Harmless, Disrupts, Restarts, Replaces]),
            role,
            guarded: self.flag(),
            attempt_timeout_ms: self.maybe(Self::number),
            retry: self.maybe(Self::retry),
            undoes: self.index(),
            executor: self.maybe(Self::count),
        }
    }

    fn job(&mut self) -> JobPlan {
        let scope = self.pick(&[Scope::Pod, Scope::Set, Scope::Target]);
        let roles = [Role::Work, Role::Work, Role::Finally, Role::OnFailure];
        let value = |dice: &mut Self| {
            let lifetime = dice.pick(&[Lifetime::Pod, Lifetime::Kept, Lifetime::Task]);
            ValuePlan { name: format!("{lifetime:?}"), lifetime, max_bytes: dice.below(100) }
        };
        let labels = |dice: &mut Self| json!({ dice.text(): dice.text() });
        let job = JobPlan {
            name: self.text(),
            command: self.text(),
            args: self.some(|dice| (dice.text(), dice.json())),
            roster: 0,
            scope,
            steps: roles[..=self.below(4)].iter().map(|&role| self.step(role)).collect(),
            repair: self.flag(),
            stop_on_failure: self.flag(),
            read_only: self.flag(),
            conditional: self.flag(),
            max_in_flight: self.maybe(|dice| dice.index().max(1)),
            attempt_timeout_ms: self.maybe(Self::number),
            settle_ms: self.maybe(Self::number),
            retry: self.retry(),
            values: self.some(value),
            live_order: scope == Scope::Pod && self.flag(),
            last: self.maybe(labels),
            shard_label: self.maybe(Self::text),
            empty_shards: self.some(Self::text),
            one_pod: scope == Scope::Pod && self.flag(),
            approval: self.flag(),
            renames: self.flag(),
            narrowed: self.flag(),
            no_hooks: self.flag(),
            goal: self.maybe(|dice| {
                let plain = dice.maybe(|_| Goal::Drain).unwrap_or(Goal::Size);
                dice.maybe(Self::text).map_or(plain, Goal::Revision)
            }),
            filter: self.maybe(labels),
            repeats: self.count(),
        };
        JobPlan { read_only: job.read_only && !job.is_disruptive(), ..job }
    }

    fn roster(&mut self) -> Roster {
        let mut seen = BTreeSet::new();
        let members = (0..=self.below(6)).map(|_| Member {
            shard: if self.flag() { self.text().into() } else { "".into() },
            name: if self.below(4) == 0 { self.text() } else { format!("db-{}", self.below(6)) },
            group: if self.below(4) == 0 { self.text().into() } else { "a".into() },
        });
        Roster::new(members.filter(|member| seen.insert(member.name.clone())).collect())
    }

    /// `None` if admission would refuse it.
    fn plan(&mut self) -> Option<Plan> {
        let [api_version, kind, plural, namespace, name, uid] = [(); 6].map(|()| self.text());
        let target =
            TargetId { key: TargetKey { api_version, kind, plural, namespace, name }, uid };
        let workloads = self.some(|dice| {
            let [api_version, kind, name, uid] = [(); 4].map(|()| dice.text());
            let (id, size) = (WorkloadId { api_version, kind, name, uid }, dice.maybe(Self::index));
            PlannedWorkload { id, size, bound: dice.flag(), renames: dice.flag() }
        });
        let jobs = (0..=self.below(3)).map(|_| (self.job(), self.roster())).collect();
        Plan::new(target, workloads, self.flag(), jobs, self.pick(&[100_000, usize::MAX])).ok()
    }

    fn stage(&mut self) -> Stage {
        let (time, handle) = (self.time(), Handle::new(self.text()));
        let steady = self.maybe(|dice| Steady { since: dice.time(), health: dice.count() });
        match self.below(7) {
            0 => Stage::Starting { deadline: time },
            1 => Stage::Running { deadline: time, handle },
            2 => Stage::Running { deadline: time, handle: handle.outliving_pod() },
            3 => Stage::Resting { until: time },
            4 => Stage::Lingering { since: time },
            5 => Stage::Unknown { since: time },
            _ => Stage::Settling { since: time, steady },
        }
    }

    fn slot(&mut self, job: &JobPlan) -> Slot {
        use Disruption::*;
        let (stage, step) = (self.stage(), self.below(job.steps.len()));
        let has_ended = step >= job.work_steps() || matches!(stage, Stage::Settling { .. });
        Slot {
            since: self.time(),
            stage,
            pod_uid: self.maybe(Self::text),
            step,
            attempts: self.count(),
            retries: self.count(),
            round: self.count(),
            doubt: self.flag(),
            refused: self.maybe(Self::time),
            note: self.maybe(Self::text),
            prepared: self.flag(),
            rewinds: self.count(),
            headway: Headway {
                checkpoint: self.maybe(Self::text),
                units: self.maybe(|dice| (dice.number(), dice.number())),
                gap: None,
            },
            excused: self.count(),
            began: self.maybe(Self::time),
            suspended: self.flag(),
            work_end: has_ended.then(|| WorkEnd {
                at: self.time(),
                ending: self.maybe(Self::ending),
                note: self.maybe(Self::text),
                step: self.index(),
                attempts: self.count(),
            }),
            lineage: self.maybe(|dice| Lineage {
                workload: dice.text(),
                node: dice.maybe(Self::text),
                newest: dice.time(),
                size: dice.index(),
                vacant: dice.index(),
                new_first: dice.flag(),
                successor: dice.maybe(Self::text),
            }),
            disruption: self.maybe(|dice| dice.pick(&[InPlace, Replaced, Relieved])),
            unproven: self.maybe(Self::cause),
            allowance: self.count(),
            reached: self.index(),
        }
    }

    fn texts(&mut self) -> BTreeMap<String, String> {
        self.some(|dice| (dice.text(), dice.text()))
    }

    fn run(&mut self, plan: Plan) -> Run {
        let index = self.below(plan.jobs().count());
        let (job, roster) = plan.job(index).unwrap();
        let (pods, part) =
            (roster.members().len(), self.pick(&[Part::Before, Part::Work, Part::After]));
        let (mut states, mut open) = (States::pending(pods), Vec::new());
        for at in 0..pods {
            match self.maybe(Self::ending) {
                Some(ending) => states.set(at..at + 1, ending),
                None => open.extend((part == Part::Work || at == 0).then_some(at)),
            }
        }
        let finished = plan.jobs().take(index).map(|(_, roster)| {
            let (all, skipped) = (roster.members().len() as u32, self.below(2) as u32);
            Tally { succeeded: all - skipped, failed: 0, skipped, unknown: 0 }
        });
        Run {
            finished: finished.collect(),
            started: self.time(),
            part,
            states,
            slots: open.iter().filter_map(|&at| self.maybe(|dice| (at, dice.slot(job)))).collect(),
            awaited: open.iter().filter_map(|&at| self.maybe(|dice| (at, dice.time()))).collect(),
            notes: self.some(|dice| Note {
                job: index,
                pod: dice.below(pods),
                ending: dice.ending(),
                attempts: dice.count(),
                text: dice.text(),
                step: dice.maybe(Self::index),
            }),
            last_end: self.maybe(Self::time),
            blocked: self.maybe(Self::time),
            soaking: self.maybe(Self::time),
            soak: Soak {
                canaries: self.some(|dice| (dice.index(), dice.text())),
                health: self.maybe(Self::count),
            },
            soaked: self.flag(),
            resolved: self.flag(),
            stop: self.maybe(|dice| Stop {
                reason: dice.reason(),
                message: dice.text(),
                interrupted: dice.maybe(Self::time),
            }),
            values: Arc::new(Values {
                task: self.texts(),
                shards: self.some(|dice| (dice.text(), dice.texts())),
                pods: self.some(|dice| (dice.text(), dice.texts())),
            }),
            owed: self.some(Self::index),
            gated: self.flag(),
            gaps: self.some(|dice| {
                (dice.index(), dice.index(), dice.pick(&[super::Gap::Cut, super::Gap::Lost]))
            }),
            outages: self.some(|dice| {
                let awaits = Outage::AwaitsGate { since: dice.time(), cures: dice.flag() };
                let left = Outage::Left(dice.cause());
                (dice.text(), dice.pick(&[awaits, left, Outage::Cured]))
            }),
            successors: self.texts(),
            missed: self.some(|dice| (dice.index(), dice.index())),
            lost_pods: self.flag(),
            fell_short: self.flag(),
            passed: self.flag(),
            plan: Arc::new(plan),
        }
    }

    fn ledger(&mut self) -> Ledger {
        Ledger {
            format: FORMAT,
            task: self.text(),
            sequence: self.number(),
            writer: self.text(),
            ticket: self.number(),
            contested: self.flag(),
            pool: self.maybe(|dice| Ticket {
                pool: dice.text(),
                number: dice.count(),
                wanted: dice.flag(),
            }),
            succeeded_before: self.some(Self::text),
            waiting: self.maybe(|dice| Waiting { reason: dice.reason(), since: dice.time() }),
            run: self.plan().map(|plan| self.run(plan)),
            end: self.maybe(|dice| End {
                at: dice.time(),
                reason: dice.reason(),
                message: dice.text(),
            }),
        }
    }
}

#[test]
fn any_ledger_reads_back_as_it_was_written() {
    let mut runs = 0;
    for seed in 0..5_000 {
        let ledger = Dice(seed).ledger();
        let stored = ledger.encode().unwrap();
        let (read, text) = (Ledger::decode(&stored), String::from_utf8_lossy(&stored));
        assert!(read.as_ref() == Ok(&ledger), "seed {seed}: {:?} from {text}", read.err());
        runs += usize::from(ledger.run.is_some());
    }
    assert!(runs > 2_000, "only {runs} plans were admitted");
}
