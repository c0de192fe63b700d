//! Applies the StatefulSets of a cluster, and asks for the runs that its spec calls for.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::{Patch, PatchParams};
use kube::runtime::controller::Action;
use kube::{Api, Client, ResourceExt};
use kube_tasks::drains::Hold;
use kube_tasks::runs::{DesiredRun, Reports, RunReport, TaskSync};
use kube_tasks::{Phase, Policy, Result, Roll, Target, TaskJob};
use serde_json::json;

use crate::objects::{self, MEMBERS, SHARD_LABEL, shard_of};
use crate::server::Servers;
use crate::{NAME, Valkey, backup, remove, roll, slots};

pub async fn reconcile(db: Arc<Valkey>, runs: TaskSync<Valkey>, client: Client) -> Result<Action> {
    let (namespace, shards) = (db.namespace().unwrap_or_default(), db.spec.shards);
    let servers = Servers::named(Api::namespaced(client.clone(), &namespace), &db.name_any()).await;
    // Without the password no pod can be asked, so all are held and status says why.
    let leads = move |pod| {
        let servers = servers.clone();
        async move { roll::leads(servers?, pod).await }
    };
    let drains = runs
        .hold(&db, Hold::asking(leads).policy(db.spec.rollout.clone().shard_label(SHARD_LABEL)));
    let mut removal = runs.report(&db, "remove").await?;
    let sets =
        apply_sets(&db, Api::namespaced(client.clone(), &namespace), removal.as_ref()).await?;

    let job = TaskJob::new("slots").with_args(&slots::Args { shards });
    let run = DesiredRun::new("slots", shards).recurring().job(job);
    // A backup that went first would find a new shard empty.
    let slots = runs.sync(&db, run.policy(Policy::default().priority(1))).await;
    let surplus = Vec::from_iter(sets.iter().filter(|set| shard_of(*set) >= Some(shards)));
    if slots.phase() == Phase::Succeeded && !surplus.is_empty() {
        let run = DesiredRun::new("remove", db.metadata.generation.unwrap_or(0));
        let job = |set| TaskJob::new("remove").with_args(&remove::Args { set });
        let run = surplus.iter().fold(run, |run, set| run.job(job(set.name_any())));
        removal = Some(runs.sync(&db, run).await);
    } else if slots.error.is_none() && slots.phase() != Phase::Succeeded {
        // The shard may be wanted again.
        runs.cancel(&db, "remove").await?;
    }

    let roll = DesiredRun::new("roll", Roll::key_of_all(&sets)).job("roll");
    let roll = runs.sync(&db, roll.policy(in_parallel(db.spec.rollout.clone()))).await;
    let mut reports =
        removal.iter().fold(Reports::from(&slots).and(&roll).and(&drains), Reports::and);

    let mut status = db.status.clone().unwrap_or_default();
    if let Some(key) = &db.spec.backup {
        let run = DesiredRun::new("backup", key).job("backup");
        let report = runs.sync(&db, run.policy(in_parallel(Policy::default()))).await;
        if report.error.is_none() {
            status.backup = backup::results(&report);
        }
        reports = reports.and(&report);
    }
    reports.set_conditions(&mut status.conditions);
    if db.status.as_ref() != Some(&status) {
        let patch =
            json!({"metadata": {"resourceVersion": db.resource_version()}, "status": status});
        let all = Api::<Valkey>::namespaced(client, &namespace);
        all.patch_status(&db.name_any(), &Default::default(), &Patch::Merge(patch)).await?;
    }
    Ok(reports.action())
}

fn in_parallel(mut policy: Policy) -> Policy {
    policy.max_in_flight.get_or_insert(IntOrString::String("100%".into()));
    policy
}

/// Returns the sets that are wanted, and those that have yet to be removed.
async fn apply_sets(
    db: &Valkey,
    api: Api<StatefulSet>,
    removal: Option<&RunReport>,
) -> Result<Vec<StatefulSet>> {
    let present = api.list(&db.stateful_sets()).await?.items;
    let shards = BTreeSet::from_iter(present.iter().filter_map(shard_of).chain(0..db.spec.shards));
    let mut sets = Vec::new();
    for shard in shards {
        let name = objects::set_name(db, shard);
        let set = present.iter().find(|set| set.name_any() == name);
        let members = i32::from(MEMBERS);
        let wanted = if shard < db.spec.shards { members } else { 0 };
        let replicas = set.zip(removal).map_or(members, |(set, run)| run.replicas(set, wanted));
        if wanted == 0 && replicas == 0 && removal.is_some_and(|run| run.phase().is_final()) {
            api.delete(&name, &Default::default()).await?;
            continue;
        }
        let mut object = objects::stateful_set(db, shard, replicas);
        if wanted == 0 || removal.is_some_and(|run| !run.phase().is_final()) {
            // A stale count would bring back a pod that has left.
            object["metadata"]["resourceVersion"] = set.and_then(|it| it.resource_version()).into();
        }
        sets.push(
            api.patch(&name, &PatchParams::apply(NAME).force(), &Patch::Apply(object)).await?,
        );
    }
    Ok(sets)
}
