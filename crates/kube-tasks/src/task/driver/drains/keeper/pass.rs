//! One pass for an owner: looks, decides and writes.

use kube_tasks_core::drain::{self, Absence, LastRun, Memory, Observed, Standing};
use kube_tasks_core::spec::Rules;

use super::{Keeper, Next};
use crate::drains::Roles;
use crate::drains::owners::Wish;
use crate::runtime::cache::NotReady;
use crate::runtime::clock::now;
use crate::runtime::lock::lock;
use crate::task::driver::drains::budgets::{self, Layout};
use crate::task::driver::drains::observe::Sources;
use crate::task::driver::drains::rivals::rival;
use crate::{Error, Task};

impl<T: Task> Keeper<T> {
    pub(super) async fn pass(&mut self, next: &mut Next) -> Result<Standing, NotReady> {
        let wish = lock(&self.owner.wish).clone();
        let (last_run, runs) = wish.runs.look().await?;
        let has_target = self.watch_target(&wish).await?;
        self.missing_since.take_if(|_| has_target);
        let Some(roles) = &wish.hold.roles else { return self.stand_down(&wish, last_run).await };
        if !has_target {
            return self.go_without_target(&wish, last_run, next).await;
        }
        let rules =
            Rules::new(&wish.hold.policy).map_err(|it| Error::terminal(it).context("policy"))?;
        self.nodes.check()?;
        let asked = matches!(roles, Roles::Asked(_))
            .then(|| self.survey.asked.ok_or(NotReady::Loading))
            .transpose()?;

        // The budgets are read before the claims, and written only if they have not changed since.
        let (own, foreign) = self.stored()?;
        let closed = Vec::from_iter(own.iter().filter_map(|budget| budgets::closing(budget)));
        let (closing, lapsed): (Vec<_>, Vec<_>) =
            closed.into_iter().partition(|(_, until)| now() < *until);
        let target = self.target.as_mut().ok_or(NotReady::Loading)?;
        let (claim, snapshot) =
            target.claim.as_mut().zip(target.snapshot.clone()).ok_or(NotReady::Loading)?;
        if !lapsed.is_empty() {
            claim.doubt();
            claim.refresh().await;
        }
        let doubt = claim.view.in_doubt.then(|| claim.view.error.clone().unwrap_or_default());
        if let Some(why) = claim.view.unreadable.clone().or(doubt) {
            return Err(NotReady::Failed(why));
        }

        let (pods, view) = (lock(&self.pods).clone(), snapshot.view());
        let rival = rival(&own, &foreign, &pods);
        let shard_label = rules.shard_label.as_deref();
        let layout = Layout {
            owner: &self.owner,
            selector: &snapshot.selector,
            roles,
            shard_label,
            own: &own,
            foreign: &foreign,
        };
        let (claims, nodes, survey) = (&claim.view.claims, &*self.nodes, &self.survey);
        let sources = Sources {
            snapshot: &snapshot,
            selected: &pods,
            claims,
            runs: &runs,
            watched_since: self.began,
            nodes,
            survey,
            layout: &layout,
        };
        let at = now();
        let observed = Observed {
            now: at,
            namespace: self.owner.key.0.clone(),
            pods: sources.pods(at),
            missing: view.missing(&[]).iter().map(|(_, count)| count).sum(),
            max_unavailable: rules.max_unavailable,
            asked,
            closing: closing.iter().map(|(shard, _)| (*shard).clone()).collect(),
            is_unguarded: rival.is_some(),
            delay: wish.hold.delay,
            run: last_run,
        };
        let (mut decision, memory) = {
            let mut memory = lock(&self.owner.memory);
            if !std::mem::replace(&mut self.has_recalled, true) {
                budgets::recall(&own, &mut memory);
            }
            (drain::decide(&observed, &mut memory), memory.clone())
        };
        let times = closing.iter().map(|(_, until)| *until).chain(decision.wake);
        let releases = pods.iter().filter_map(|pod| budgets::released_until(pod));
        let times = times.chain(releases.filter(|&until| until > at));
        next.at = times.chain(view.next_available(at)).chain(sources.next_return(at)).min();
        next.wants_answers = decision.wants_answers;

        let mut wanted = layout.budgets(&decision, &observed.closing, &memory)?;
        wanted.retain(|_| rival.is_none());
        decision.free.retain(|_| asked.is_some() && rival.is_none());
        let written = self.store.write((&own, wanted), (&pods, &decision.free)).await;
        // A budget that cannot be written may be closed, so its pods have to be moved all the same.
        if let Some(key) = &decision.run {
            wish.runs.ask_for(wish.hold.run(key)).await?;
        }
        decision.standing.degraded = rival.or(decision.standing.degraded);
        if written.is_err() {
            *lock(&self.owner.standing) = Some(decision.standing.clone());
        }
        Ok(written.map(|()| decision.standing)?)
    }

    async fn go_without_target(
        &mut self,
        wish: &Wish,
        last_run: Option<LastRun>,
        next: &mut Next,
    ) -> Result<Standing, NotReady> {
        let key = self.target.as_ref().and_then(|target| target.key()).ok_or(NotReady::Loading)?;
        let since = *self.missing_since.get_or_insert_with(now);
        let absence = Absence::of(&format!("{} {}", key.kind, key.name), since, now());
        next.at = absence.wake;
        if !absence.keeps_budgets {
            self.stand_down(wish, last_run).await?;
        }
        Ok(absence.standing)
    }

    /// Has the run give way, and lifts the hold.
    async fn stand_down(
        &mut self,
        wish: &Wish,
        last_run: Option<LastRun>,
    ) -> Result<Standing, NotReady> {
        *lock(&self.owner.memory) = Memory::default();
        if let Some(LastRun { key, .. }) = last_run.filter(|run| run.end.is_none()) {
            wish.runs.ask_for(wish.hold.run(&format!("after-{key}"))).await?;
        }
        self.lift().await
    }
}
