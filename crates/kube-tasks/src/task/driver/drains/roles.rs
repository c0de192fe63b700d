//! Asks the pods whether they need a hand-over, beside the keeper, which a dead node must not hold up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::ResourceExt;
use kube_tasks_core::time::after;
use tokio::task::JoinSet;

use crate::drains::{Hold, Roles};
use crate::runtime::clock::now;
use crate::runtime::timeout;
use crate::task::packed_pod::PackedPod;

const PATIENCE: Duration = Duration::from_secs(5);
/// The least time from one round's end to the next.
const REST: Duration = Duration::from_secs(1);
const AT_ONCE: usize = 64;

/// By the pod's UID, an answer or why there is none.
type Answers = BTreeMap<String, Result<bool, String>>;

#[derive(Default)]
pub(super) struct Survey {
    pub answers: Answers,
    /// When the round that gave them began.
    pub asked: Option<Timestamp>,
    /// Something has happened since the last round began.
    pub is_stale: bool,
    ended: Timestamp,
    round: JoinSet<(Timestamp, Answers)>,
}

impl Survey {
    /// Begins a round if one is due, and otherwise says when one will be.
    pub fn advance(&mut self, hold: &Hold, pods: &[Arc<PackedPod>]) -> Option<Timestamp> {
        let Some(Roles::Asked(ask)) = hold.roles.clone().filter(|_| self.round.is_empty()) else {
            return None;
        };
        let due = after(self.ended, if self.is_stale { REST } else { hold.interval.max(REST) });
        if now() < due {
            return Some(due);
        }
        self.is_stale = false;
        let runs =
            |pod: &&Arc<PackedPod>| pod.node.is_some() && pod.metadata.deletion_timestamp.is_none();
        let (pods, asked) = (Vec::from_iter(pods.iter().filter(runs).cloned()), now());
        let answer = move |pod: Arc<PackedPod>| {
            let ask = ask.clone();
            async move {
                let answer = timeout::within(PATIENCE, async { ask(pod.unpack()).await }).await;
                (pod.uid().unwrap_or_default(), answer.map_err(|error| error.to_string()))
            }
        };
        let answers =
            stream::iter(Vec::from_iter(pods.into_iter().map(answer))).buffer_unordered(AT_ONCE);
        self.round.spawn(async move { (asked, answers.collect().await) });
        None
    }

    /// Waits for the round to end, and returns whether any answer is new. It may be dropped.
    pub async fn next_answers(&mut self) -> bool {
        let Some(Ok((asked, answers))) = self.round.join_next().await else {
            return std::future::pending().await;
        };
        let is_news = self.asked.is_none() || answers != self.answers;
        (self.asked, self.answers, self.ended) = (Some(asked), answers, now());
        is_news
    }
}
