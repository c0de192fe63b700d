//! `pause`, `resume` and `cancel` of all tasks of a pool.

use kube_tasks::Phase;
use kube_tasks::status::Reason;

use crate::kubectl::cluster::liveness;
use crate::kubectl::cluster::pools::Members;
use crate::kubectl::cluster::session::Session;
use crate::kubectl::commands::steer::{self, Order};
use crate::kubectl::failure::{Result, fail};
use crate::kubectl::output::{pool_panel, terminal};

pub async fn apply(session: &Session, pool: &str, order: &Order) -> Result<()> {
    let members = Members::find(session, pool).await?;
    let mut open: Vec<_> =
        members.all.iter().filter(|it| it.is_open()).map(|it| &it.task).collect();
    // Those that wait go first, or one of them would take the place that another gives up.
    open.sort_by_key(|task| {
        (!task.waits_for(Reason::AwaitingPool), task.phase() != Phase::Pending)
    });
    let Some(first) = open.first() else {
        return fail(format!("all tasks of pool {pool} have already ended"));
    };
    let (mut objects, mut missed) = (Vec::new(), Vec::new());
    for &task in &open {
        match steer::carry_out(&session.beside(&task.object), task.clone(), order).await {
            Ok((object, said)) => {
                session.say(format!("{} {said}", task.full_reference()));
                objects.push(object);
            }
            Err(failure) => {
                missed.push(format!("{} is unchanged: {failure}", task.full_reference()))
            }
        }
    }
    if matches!(order, Order::Resume) {
        pool_panel::stop(&members.all).into_iter().for_each(terminal::warn);
    }
    liveness::warn(session, first).await;
    session.flags.output.map_or(Ok(()), |format| terminal::objects(format, &objects))?;
    if missed.is_empty() { Ok(()) } else { fail(missed.join("; ")) }
}
