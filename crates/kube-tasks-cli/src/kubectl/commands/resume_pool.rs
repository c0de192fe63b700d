//! `resume-pool`

use std::collections::BTreeMap;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube_tasks::store::AnnotationStore;
use kube_tasks_core::pool::{self, RESUME, Record};
use tokio::time::{Instant, sleep};

use crate::kubectl::cluster::session::{Precondition, Session};
use crate::kubectl::cluster::{kinds, pools};
use crate::kubectl::failure::{Result, fail};
use crate::kubectl::output::hints;

const RECORD: AnnotationStore<Record> = AnnotationStore::new(pool::KEY);
const POLL: Duration = Duration::from_millis(250);

pub async fn resume(session: &Session, reference: &str) -> Result<()> {
    let name = pools::named_by(reference).unwrap_or(reference);
    let (mut lease, began) = (pools::lease(session, name).await?, Instant::now());
    let session = &session.beside(&lease);
    let (asked, record) = loop {
        let record = RECORD.read(&lease.metadata)?.unwrap_or_default();
        if record.failures.is_empty() {
            session.say(format!("pool/{name} has not stopped"));
            return session.show(&lease);
        }
        // Only the failures that are shown may be passed over.
        let (kind, request) = (kinds::lease(), BTreeMap::from([(RESUME, Some("true".to_owned()))]));
        if let Some(asked) =
            session.annotate(&kind, &lease, &request, Precondition::SameObject).await?
        {
            break (asked, record);
        }
        if began.elapsed() > session.flags.request_timeout {
            return fail(format!("pool {name} keeps changing; nothing was done, try again"));
        }
        lease = pools::lease(session, name).await?;
    };
    let mut failures: Vec<_> = record.failures.values().collect();
    failures.sort_by_key(|failure| &failure.task);
    for failure in failures {
        let end = if failure.cancelled { "was cancelled" } else { "had failed" };
        session.say(format!("{} {end}, and does not run again", failure.task));
    }
    if record.controllers.is_empty() {
        session.say(format!("pool/{name} has no tasks left, and resumes with its next one"));
        return session.show(&asked);
    }
    let lease = taken_up(session, name, asked).await?;
    session.say(format!("pool/{name} resumed"));
    session.say(format!("To follow it: {} watch pool/{name}", hints::kubectl("task")));
    session.show(&lease)
}

/// The operator removes the request, or the whole Lease if nothing is left to remember.
async fn taken_up(session: &Session, name: &str, asked: DynamicObject) -> Result<DynamicObject> {
    let (api, began) = (session.api(&kinds::lease()), Instant::now());
    let stays = "the request stays, and the pool goes on once its operator sees it";
    while began.elapsed() <= session.flags.operator_timeout {
        sleep(POLL).await;
        match session.call(api.get_opt(&asked.name_any())).await {
            Ok(Some(lease)) if lease.annotations().contains_key(RESUME) => {}
            Ok(lease) => return Ok(lease.unwrap_or(asked)),
            Err(failure) => return fail(format!("{failure}; {stays}")),
        }
    }
    fail(format!("no operator has resumed pool {name} yet; {stays}"))
}
