//! The manual's main example, on a database that fails over at each possible point.

include!("rolling_restart.rs");

use futures::{StreamExt, stream};
use kube_tasks_testkit::Fault;
use serde_json::json;

use crate::harness::{Scene, is_eviction};

/// Two members in each namespace.
mod db {
    use std::collections::{BTreeMap, BTreeSet};
    use std::sync::Mutex;

    use super::*;

    #[derive(Default)]
    pub struct Database {
        pub primary: usize,
        pub forbidden: BTreeSet<usize>,
        /// Each request, and each eviction, is a point before which the other member may be elected.
        pub points: usize,
        pub fails_over_at: usize,
        pub evicted_primaries: usize,
    }

    static ALL: Mutex<BTreeMap<String, Database>> = Mutex::new(BTreeMap::new());

    pub fn with<T>(namespace: &str, act: impl FnOnce(&mut Database) -> T) -> T {
        act(ALL.lock().unwrap().entry(namespace.to_owned()).or_default())
    }

    pub fn ordinal(name: &str) -> usize {
        name.strip_prefix("db-").unwrap().parse().unwrap()
    }

    impl Database {
        pub fn pass_point(&mut self) {
            self.points += 1;
            if self.points == self.fails_over_at && !self.forbidden.contains(&(1 - self.primary)) {
                self.primary = 1 - self.primary;
            }
        }
    }

    fn request<T>(pod: &Pod, act: impl FnOnce(&mut Database, usize) -> T) -> Result<T> {
        Ok(with(&pod.namespace().unwrap(), |db| {
            db.pass_point();
            act(db, ordinal(&pod.name_any()))
        }))
    }

    pub async fn lag(pod: &Pod) -> Result<u64> {
        request(pod, |_, _| 0)
    }

    pub async fn is_primary(pod: &Pod) -> Result<bool> {
        request(pod, |db, member| db.primary == member)
    }

    pub async fn forbid_election(pod: &Pod) -> Result<()> {
        request(pod, |db, member| _ = db.forbidden.insert(member))
    }

    pub async fn allow_election(pod: &Pod) -> Result<()> {
        request(pod, |db, member| _ = db.forbidden.remove(&member))
    }

    pub async fn switch_over(pod: &Pod) -> Result<()> {
        request(pod, |db, member| db.primary = 1 - member)
    }
}

/// Returns how many points the run has passed. With `forced`, the first eviction is refused, and a
/// person meanwhile promotes that very pod.
async fn roll(fails_over_at: usize, mut forced: bool) -> usize {
    let scene = Scene::new(2).await;
    let namespace = scene.namespace.name().to_owned();
    db::with(&namespace, |db| db.fails_over_at = fails_over_at);
    scene.proxy.intercept(move |request| {
        let Some(pod) = request.name.as_ref().filter(|_| is_eviction(request)) else {
            return Fault::pass();
        };
        db::with(&namespace, |db| {
            db.pass_point();
            if std::mem::take(&mut forced) {
                db.primary = db::ordinal(pod);
                return Fault::refuse(429);
            }
            db.evicted_primaries += usize::from(db.primary == db::ordinal(pod));
            Fault::pass()
        })
    });
    let _operator = scene.start(controller());
    scene.submit("t", json!({"jobs": [{"command": "restart", "args": {"maxLag": 0}}]})).await;
    scene.succeeded("t").await;
    assert_eq!(scene.evicted().len(), 2);
    db::with(scene.namespace.name(), |db| {
        assert_eq!((db.evicted_primaries, db.forbidden.len()), (0, 0), "at {fails_over_at}");
        db.points
    })
}

#[tokio::test]
async fn no_primary_is_evicted_wherever_the_failover_comes() {
    let points = roll(0, false).await;
    assert!(points >= 18, "{points}");
    stream::iter(1..=points).for_each_concurrent(4, async |at| _ = roll(at, false).await).await;
}

#[tokio::test]
async fn a_pod_that_is_promoted_while_its_eviction_is_refused_steps_down_again() {
    roll(0, true).await;
}
