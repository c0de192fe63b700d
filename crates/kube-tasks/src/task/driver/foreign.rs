//! Notices the work of other controllers on a task.

use kube::ResourceExt;

use super::task_handle::TaskHandle;
use crate::runtime::object::parse_spec;
use crate::runtime::panics;
use crate::task::target_snapshot::TargetSnapshot;
use crate::{Recalled, Task};

/// Gives the planner what it needs to take the task over, or to keep its hands off.
pub(super) fn trace<T: Task>(
    task: &mut TaskHandle<T>,
    snapshot: Option<&TargetSnapshot<T::Target>>,
) {
    let ledger = task.state.ledger();
    // A run that another process of ours writes is that process's to show.
    let elsewhere = ledger.is_some_and(|l| l.run.is_some() && l.writer != task.engine.writer);
    if elsewhere || ledger.is_some_and(|ledger| ledger.contested) {
        task.state.foreign.advancing = false;
    }
    task.state.foreign.pods.clear();
    let adoptable = matches!(task.state.recalled, Recalled::Foreign { .. });
    let Some(snapshot) = snapshot.filter(|_| adoptable && task.state.run().is_none()) else {
        return;
    };
    let inherited = panics::catch(|| {
        let typed = parse_spec::<T>(task.object()).ok()?;
        let pods = snapshot
            .members()
            .filter_map(|pod| Some((pod.name_any(), typed.inherit(&pod.unpack())?)));
        Some(pods.collect())
    });
    match inherited.ok().flatten() {
        Some(pods) => task.state.foreign.pods = pods,
        // Without its progress, a takeover would repeat finished pods.
        None => task.state.foreign.advancing = true,
    }
}
