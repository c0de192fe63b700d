use super::prelude::*;

#[test]
fn a_job_whose_condition_no_pod_meets_fails() {
    let mut world = World::new(2);
    let command = world.command("flush");
    command.job.conditional = true;
    for pod in ["db-0", "db-1"] {
        command.guards(0, pod, &[Verdict::Skip("no".to_owned())]);
    }
    let task = world.submit(&["flush"], json!({}));
    world.finish_as(task, Reason::NoPodMatched, "none meets its condition");
}

#[test]
fn a_roll_whose_condition_no_outdated_pod_meets_fails() {
    let mut world = World::new(2);
    let command = world.register("roll", &[Mode::Restart]).roll();
    command.job.conditional = true;
    for pod in ["db-0", "db-1"] {
        command.guards(0, pod, &[Verdict::Skip("no".to_owned())]);
    }
    world.set_template("db", 1);
    let task = world.submit(&["roll"], json!({}));
    world.finish_as(task, Reason::NoPodMatched, "none meets its condition");
}

#[test]
fn a_no_after_a_failed_try_does_not_hide_the_failure() {
    let mut world = World::new(2);
    let command = world.command("flush").repeatable().on("db-1", &[Outcome::Falter]);
    command.job.conditional = true;
    command.guards(0, "db-1", &[Verdict::Open, Verdict::Skip("no".to_owned())]);
    let task = world.submit(&["flush"], json!({}));
    world.finish_as(task, Reason::WorkFailed, "disk is full");
}
