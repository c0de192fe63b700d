//! Keeps some tasks up to date, and looks out for their operator.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kube::ResourceExt;
use kube::api::ListParams;
use kube_tasks_core::runs;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, interval, sleep};

use super::find::Namespaces;
use super::session::Session;
use super::watch_stream::{News, WatchStream};
use super::{kinds, liveness};
use crate::kubectl::failure::{Result, fail};
use crate::kubectl::snapshot::TaskSnapshot;

pub const FRAME: Duration = Duration::from_millis(250);
/// How long status is waited for once the ledger has ended. Some kinds have no conditions.
const SETTLING: Duration = Duration::from_secs(10);
/// How long a task is quiet before its operator is looked for, and how often after that.
const QUIET: Duration = Duration::from_secs(5);
const LOOK_AGAIN: Duration = Duration::from_secs(30);

/// A task as it was last seen.
pub struct Followed {
    pub task: TaskSnapshot,
    pub is_deleted: bool,
    /// It was deleted while no watch was open, so it may have run since it was last seen.
    pub went_unseen: bool,
}

impl From<TaskSnapshot> for Followed {
    fn from(task: TaskSnapshot) -> Self {
        Self { task, is_deleted: false, went_unseen: false }
    }
}

impl Followed {
    pub fn is_open(&self) -> bool {
        !self.is_deleted && self.task.end.is_none()
    }

    pub fn awaits_operator(&self) -> bool {
        !self.is_deleted && !self.task.is_picked_up()
    }
}

/// Follows the tasks until all have ended or are `enough`, which is also told what is amiss.
pub async fn until(
    session: &Session,
    namespaces: Namespaces,
    all: &mut [Followed],
    mut enough: impl FnMut(&[Followed], Option<&str>) -> bool,
) -> Result<()> {
    let Some(first) = all.first() else { return Ok(()) };
    let (latest, suspicion) = (watch::Sender::new(first.task.clone()), watch::Sender::new(None));
    let mut lookout = std::pin::pin!(look_out(session, latest.subscribe(), &suspicion));
    let (sender, mut news) = mpsc::unbounded_channel();
    let streams = streams(session, namespaces, all).into_iter().enumerate().map(|(index, it)| {
        let sender = &sender;
        // The reader outlives the streams.
        it.follow(session, move |news| drop(sender.send((index, news))))
    });
    let mut streams: FuturesUnordered<_> = streams.collect();
    let positions: BTreeMap<_, _> = all.iter().map(|it| it.task.object.uid()).zip(0..).collect();
    let (mut frames, mut last_pick_up) = (interval(FRAME), Instant::now());
    let (mut outages, mut ended) = (BTreeMap::<usize, String>::new(), None);
    loop {
        let trouble = outages.values().next().cloned().or_else(|| suspicion.borrow().clone());
        ended = ended.or((!all.iter().any(Followed::is_open)).then(Instant::now));
        if all.iter().all(|it| it.is_deleted)
            || enough(all, trouble.as_deref())
            || ended.is_some_and(|at| at.elapsed() > SETTLING)
        {
            return Ok(());
        }
        if outages.is_empty()
            && last_pick_up.elapsed() > session.flags.operator_timeout
            && let Some(ignored) = all.iter().find(|it| it.awaits_operator())
        {
            return fail(liveness::not_picked_up(&ignored.task));
        }
        let (stream, news) = tokio::select! {
            Some(failure) = streams.next() => return Err(failure),
            () = &mut lookout => continue,
            _ = frames.tick() => continue,
            Some(news) = news.recv() => news,
        };
        let position = |uid| positions.get(&uid).copied();
        match news {
            News::Changed(task) => {
                let Some(at): Option<usize> = position(task.object.uid()) else { continue };
                if all[at].awaits_operator() && task.is_picked_up() {
                    last_pick_up = Instant::now();
                }
                all[at].task = *task;
                let open = all.iter().find(|it| it.is_open()).unwrap_or(&all[at]);
                latest.send_replace(open.task.clone());
                suspicion.send_replace(None);
            }
            News::Deleted(uid) => {
                position(Some(uid)).into_iter().for_each(|at| all[at].is_deleted = true)
            }
            News::Missing(uid) => {
                if let Some(at) = position(Some(uid)).filter(|&at| !all[at].is_deleted) {
                    (all[at].is_deleted, all[at].went_unseen) = (true, true);
                }
            }
            News::Connected => drop(outages.remove(&stream)),
            News::Disconnected(failure) => {
                outages.insert(stream, format!("{failure}; trying again"));
            }
        }
    }
}

/// One for each kind, in each of the tasks' namespaces or across all.
fn streams(session: &Session, namespaces: Namespaces, all: &[Followed]) -> Vec<WatchStream> {
    let mut groups: BTreeMap<_, Vec<&TaskSnapshot>> = BTreeMap::new();
    for Followed { task, .. } in all {
        let namespace = task.object.namespace().filter(|_| namespaces == Namespaces::Current);
        groups.entry((&task.kind.group, &task.kind.plural, namespace)).or_default().push(task);
    }
    let stream = |tasks: Vec<&TaskSnapshot>| {
        let TaskSnapshot { kind, object, .. } = *tasks.first()?;
        let mut narrowing = ListParams::default();
        if tasks.len() == 1 {
            narrowing = narrowing.fields(&format!("metadata.name={}", object.name_any()));
        } else if *kind == kinds::lease() {
            narrowing = narrowing.labels(runs::LABEL);
        }
        // New tasks are in the order of their creation. Among older ones, the first one's version
        // could replay the others' past, so a list comes first.
        let are_new = tasks.iter().all(|it| !it.is_picked_up());
        Some(WatchStream {
            api: namespaces.api(&session.beside(object), kind),
            kind: kind.clone(),
            narrowing,
            uids: tasks.iter().filter_map(|it| it.object.uid()).collect(),
            version: object.resource_version().filter(|_| tasks.len() == 1 || are_new),
        })
    };
    groups.into_values().filter_map(stream).collect()
}

/// Never returns.
async fn look_out(
    session: &Session,
    mut task: watch::Receiver<TaskSnapshot>,
    suspicion: &watch::Sender<Option<String>>,
) {
    loop {
        sleep(QUIET).await;
        let quiet = !task.has_changed().unwrap_or(false);
        let seen = task.borrow_and_update().clone();
        if quiet && seen.is_picked_up() {
            suspicion.send_replace(liveness::suspicion(session, &seen).await);
            sleep(LOOK_AGAIN).await;
        }
    }
}
