//! `retry`

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube_tasks::annotations::{POLICY, RERUN_FAILED, RERUN_UNFINISHED, SKIP};
use kube_tasks_core::format;
use serde_json::json;

use super::args::Follow;
use super::run;
use crate::kubectl::cluster::session::Session;
use crate::kubectl::cluster::{find, kinds};
use crate::kubectl::failure::{Exit, Result, fail};
use crate::kubectl::output::hints;
use crate::kubectl::snapshot::TaskSnapshot;

/// Which pods of the old task run again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rerun {
    Failed,
    Unfinished,
}

pub async fn retry(session: &Session, name: &str, rerun: Rerun, follow: &Follow) -> Result<Exit> {
    let old = find::one(session, name).await?;
    let scope = scope(&old, rerun)?;
    let new = run::create(session, &old.kind, successor(&old, rerun), run::Write::Real).await?;
    run::see_through(session, new, &format!("created for {scope}"), follow).await
}

/// The pods that will run, in words.
fn scope(task: &TaskSnapshot, rerun: Rerun) -> Result<String> {
    let name = task.reference();
    if task.end.is_none() {
        return fail(format!("{name} has not ended; wait for it, or cancel it"));
    }
    if task.kind == kinds::lease() {
        let (delete, namespace) =
            (hints::kubectl("delete"), task.object.namespace().unwrap_or_default());
        return fail(format!(
            "{name} is a run; `{delete} -n {namespace} {name}`, and its owner asks for it again"
        ));
    }
    if task.run.is_none() {
        return fail(format!("{name} has no record of a run; create it anew"));
    }
    let (chosen, all) = (task.leftovers(rerun == Rerun::Unfinished), task.leftovers(true));
    let rest = format!("--unfinished also runs the {} it never reached", all.len() - chosen.len());
    match (chosen.len(), all.len()) {
        (_, 0) => fail(format!("{name} left nothing to retry")),
        (0, _) => fail(format!("no pod of {name} failed; {rest}")),
        (some, all) if some < all => Ok(format!("{}; {rest}", format::list(chosen))),
        _ => Ok(format::list(chosen)),
    }
}

/// Labels and owners stay behind: they tell of the old task's state, or of who made it.
fn successor(old: &TaskSnapshot, rerun: Rerun) -> DynamicObject {
    let name = old.object.name_any();
    let mut new = DynamicObject::new("", &old.kind).data(json!({"spec": old.object.data["spec"]}));
    let stem = name.rsplit_once("-retry-").map_or(&*name, |(stem, _)| stem);
    new.metadata.name = None;
    new.metadata.generate_name = Some(format!("{stem}-retry-"));
    let kept =
        old.object.annotations().iter().filter(|(key, _)| [POLICY, SKIP].contains(&key.as_str()));
    new.annotations_mut().extend(kept.map(|(key, value)| (key.clone(), value.clone())));
    let key = if rerun == Rerun::Unfinished { RERUN_UNFINISHED } else { RERUN_FAILED };
    new.annotations_mut().insert(key.to_owned(), name);
    new
}
