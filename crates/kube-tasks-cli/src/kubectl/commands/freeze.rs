//! `freeze` and `thaw`

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::Patch;
use kube_tasks::annotations::FROZEN;
use kube_tasks::names;
use kube_tasks_core::freeze;

use crate::kubectl::cluster::session::Session;
use crate::kubectl::cluster::{find, kinds};
use crate::kubectl::failure::{Result, fail};
use crate::kubectl::output::terminal::reference;
use crate::kubectl::snapshot::is_marked;

/// Freezes `target` for `reason`, or thaws it.
pub async fn set(session: &Session, target: &str, reason: Option<&str>) -> Result<()> {
    let Some((word, name)) = target.split_once('/') else {
        return fail(format!("say the target's kind too, as in sts/{target}"));
    };
    find::check_name(name)?;
    let lifts = |reason: &str| reason.eq_ignore_ascii_case("false");
    if reason.is_some_and(lifts) {
        return fail("the reason \"false\" would freeze nothing; give another");
    }
    let kind = kinds::named(session, word).await?.resource;
    let api = session.api(&kind);
    let object = session.call(api.get(name)).await?;
    let target = reference(&object);
    if is_marked(&object.metadata) || kind == kinds::pod_task() {
        return fail(format!("{target} is a task, not a target; pause or resume it"));
    }
    // What a rollback or a thaw by hand left behind is cleared too.
    let has_traces = object.labels().contains_key(FROZEN)
        || object.annotations().get(FROZEN).is_some_and(|old| !lifts(old));
    if reason.is_none() && !has_traces {
        session.say(format!("{target} is not frozen"));
        return session.show(&object);
    }
    // No other kind needs the label, and an operator that rewrites labels would lift the freeze.
    let rolls_back = kind.group == "apps" && kind.kind == "Deployment";
    let patch = Patch::Merge(reason.map_or_else(freeze::lift, |reason| {
        let label = names::label_value(&format!("{reason}-{}", Timestamp::now().as_millisecond()));
        freeze::impose(reason, rolls_back.then_some(&label))
    }));
    let object = session.call(api.patch(name, &Default::default(), &patch)).await?;
    session.say(match reason {
        Some(_) => {
            format!("{target} frozen; its tasks finish the pods in flight and start no more")
        }
        None => format!("{target} thawed"),
    });
    session.show(&object)
}
