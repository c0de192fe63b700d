use super::prelude::*;
use crate::planner::{Handover, Stored};

#[test]
fn a_task_is_left_to_another_process_until_that_is_silent_and_its_call_has_timed_out() {
    for (mode, silence) in [(Mode::Polled, secs(15)), (Mode::Blocking, mins(60))] {
        let mut world = World::new(1);
        world.register("work", &[mode]);
        world.submit(&["work"], json!({}));
        world.run_until(|world| !world.touched().is_empty());
        world.run_for(secs(1));
        let (now, mut ledger, mut handover) =
            (world.now, world.ledger(0).clone(), Handover::default());
        let (task, us) = (&mut world.tasks[0].state, ledger.writer.clone());
        handover.wrote(task);
        assert!(handover.update(task, &us, now).is_none() && handover.is_ours());

        (ledger.sequence, ledger.writer) = (ledger.sequence + 1, "another".to_owned());
        task.stored = Stored::Ledger(Box::new(ledger));
        assert!(handover.update(task, &us, now).is_some());
        assert!(
            handover.update(task, &us, now + silence - secs(2)).is_none() && !handover.is_ours()
        );
        assert!(handover.update(task, &us, now + silence).is_none() && handover.is_ours());
    }
}
