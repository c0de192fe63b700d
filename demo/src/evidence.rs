//! Judges a defrag task that was interrupted, by what etcd and the kernel say of it.

use jiff::Timestamp;

use crate::DefragRun;

/// What was observed of one interrupted task.
#[derive(Clone, Debug)]
pub struct Evidence {
    /// One entry for each member.
    pub members: Vec<MemberEvidence>,
    /// When the operator was seen to be dead.
    pub killed_at: Timestamp,
    /// The signal that ended it, from its exit status.
    pub signal: Option<i32>,
    /// Whether the task ended as `Succeeded`.
    pub succeeded: bool,
}

/// What one member reported and logged.
#[derive(Clone, Debug)]
pub struct MemberEvidence {
    /// Its name.
    pub name: String,
    /// Whether it led when the task was submitted.
    pub leader: bool,
    /// The bytes of its database before the task.
    pub before: u64,
    /// And after it.
    pub after: u64,
    /// The defrags in its log.
    pub runs: Vec<DefragRun>,
}

/// One claim about an interrupted task.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Check {
    /// The claim, in words.
    pub claim: &'static str,
    /// Whether the evidence bears it out.
    pub holds: bool,
}

impl Evidence {
    /// The task went well only if all of these hold.
    pub fn checks(&self) -> Vec<Check> {
        let all = |test: fn(&MemberEvidence) -> bool| self.members.iter().all(test);
        let checks = [
            ("SIGKILL fell between the first member and the last", self.killed_midway()),
            ("every member shrank", all(|member| member.after < member.before)),
            ("etcd's logs show that no finished member ran again", all(finished_once)),
            ("one member ran at a time", self.one_at_a_time()),
            ("the leader went last", self.in_order().last().is_some_and(|(of, _)| of.leader)),
            ("the task succeeded", self.succeeded),
        ];
        checks.map(|(claim, holds)| Check { claim, holds }).into()
    }

    fn killed_midway(&self) -> bool {
        const SIGKILL: i32 = 9;
        let done = |run: &DefragRun| run.finished.is_some_and(|end| end <= self.killed_at);
        let untouched = |member: &MemberEvidence| {
            member.runs.first().is_some_and(|run| run.started > self.killed_at)
        };
        self.signal == Some(SIGKILL)
            && self.members.iter().any(|member| member.runs.iter().any(done))
            && self.members.iter().any(untouched)
    }

    fn one_at_a_time(&self) -> bool {
        let runs = self.in_order();
        runs.array_windows().all(|[(_, a), (_, b)]| a.finished.is_none_or(|end| end <= b.started))
    }

    fn in_order(&self) -> Vec<(&MemberEvidence, &DefragRun)> {
        let members = self.members.iter();
        let mut runs: Vec<_> =
            members.flat_map(|member| member.runs.iter().map(move |run| (member, run))).collect();
        runs.sort_by_key(|(_, run)| run.started);
        runs
    }
}

/// A retry after a failure is in order. Any run after a success is not, even if it fails.
fn finished_once(member: &MemberEvidence) -> bool {
    let first_success = member.runs.iter().position(|run| run.finished.is_some());
    first_success.is_some_and(|index| index + 1 == member.runs.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn run(started: i64, finished: impl Into<Option<i64>>) -> DefragRun {
        DefragRun { started: at(started), finished: finished.into().map(at) }
    }

    /// The claims that fail once `spoil` has changed a good run.
    fn failures(spoil: impl FnOnce(&mut Evidence)) -> Vec<&'static str> {
        let member = |leader, start| MemberEvidence {
            name: String::new(),
            leader,
            before: 30,
            after: 1,
            runs: vec![run(start, start + 2)],
        };
        let members = vec![member(true, 30), member(false, 10), member(false, 20)];
        let mut evidence =
            Evidence { members, killed_at: at(15), signal: Some(9), succeeded: true };
        spoil(&mut evidence);
        evidence.checks().iter().filter(|check| !check.holds).map(|check| check.claim).collect()
    }

    #[test]
    fn a_good_run_passes_even_with_a_retry() {
        assert_eq!(failures(|_| {}), [""; 0]);
        assert_eq!(failures(|e| e.members[2].runs.insert(0, run(14, None))), [""; 0]);
    }

    #[test]
    fn each_flaw_fails_its_own_check() {
        type Flaw = fn(&mut Evidence);
        let flaws: [(&str, Flaw); 11] = [
            ("SIGKILL", |e| e.killed_at = at(11)),
            ("SIGKILL", |e| e.killed_at = at(31)),
            ("SIGKILL", |e| e.signal = None),
            ("shrank", |e| e.members[1].after = 30),
            ("ran again", |e| e.members[1].runs.push(run(16, 17))),
            ("ran again", |e| e.members[1].runs.push(run(16, None))),
            ("ran again", |e| e.members[2].runs.clear()),
            ("at a time", |e| e.members[2].runs = vec![run(20, 31)]),
            ("leader", |e| e.members[0].runs = vec![run(16, 17)]),
            ("leader", |e| e.members[0].leader = false),
            ("succeeded", |e| e.succeeded = false),
        ];
        for (index, (claim, flaw)) in flaws.into_iter().enumerate() {
            let failed = failures(flaw);
            assert!(matches!(failed[..], [only] if only.contains(claim)), "{index}: {failed:?}");
        }
    }
}
