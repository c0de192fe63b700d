//! A member's side of its pool. [`crate::pool`] has the protocol.

use super::task::TaskPlanner;
use super::waiting::{Held, Proceed};
use crate::Reason;
use crate::ledger::{Ledger, Part, Run};
use crate::pool::{Standing, Ticket};

/// Asks for a place, and waits until the pool has given one to the ticket that is stored.
pub(super) fn await_place(task: &mut TaskPlanner) -> Proceed {
    let held = task.ticket.as_ref().filter(|ticket| ticket.wanted);
    // A task changes its pool only after it has given its place up.
    let named = task.policy.pool.as_ref().map(|it| &it.name);
    let Some(pool) = held.map(|it| &it.pool).or(named).cloned() else { return Ok(()) };
    if held.is_none() {
        let number = task.ticket.as_ref().map_or(1, |last| last.number.saturating_add(1));
        task.ticket = Some(Ticket { pool: pool.clone(), number, wanted: true });
    }
    task.needs_place = true;
    match &task.state.pool {
        Some(Standing::Placed(ticket)) if Some(ticket) == task.ticket.as_ref() => Ok(()),
        Some(Standing::Waiting(reason, why)) => task.wait(*reason, why, None),
        _ if task.waits.since(Reason::PoolStopped) < task.now => {
            task.waits.keep_last();
            Err(Held)
        }
        _ => task.wait(Reason::AwaitingPool, &format!("waiting for a place in pool {pool}"), None),
    }
}

/// Puts the ticket into the ledger. A task gives its place up if it cannot use it, and has no pod out.
pub(super) fn settle(task: &mut TaskPlanner, ledger: &mut Ledger) {
    let Some(mut ticket) = task.ticket.take() else { return };
    let named = task.state.policy.as_ref().map(|policy| policy.pool.as_ref());
    let has_moved = named.is_ok_and(|pool| pool.is_none_or(|it| it.name != ticket.pool));
    let gives_up = match &ledger.run {
        None => has_moved || !task.needs_place,
        Some(run) => {
            let is_parked = task.waits.shown().is_some_and(|wait| parks(wait.reason));
            (has_moved || is_parked) && is_idle(run) && task.state.run().is_some_and(is_idle)
        }
    };
    ticket.wanted &= !gives_up;
    ledger.pool = Some(ticket);
}

/// Whether this wait is for a person or the calendar.
fn parks(reason: Reason) -> bool {
    use Reason::{AwaitingApproval, Frozen, InvalidSpec, OutsideWindow, Paused};
    matches!(reason, Paused | Frozen | AwaitingApproval | OutsideWindow | InvalidSpec)
}

fn is_idle(run: &Run) -> bool {
    run.part != Part::After
        && run.slots.values().all(|slot| slot.is_untouched() || slot.suspended || !slot.occupies())
        && run.out_pods().next().is_none()
}
