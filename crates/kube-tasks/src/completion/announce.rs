//! The events of a delivery.

use k8s_openapi::api::batch::v1::Job;
use kube::{Resource, ResourceExt};
use kube_tasks_core::completion::{Delivery, REDELIVER, State};
use kube_tasks_core::event::Notice;
use kube_tasks_core::format;

use crate::runtime::events;
use crate::runtime::metrics::Metric;
use crate::{Environment, Error};

/// Says what the step from `before` to `after`, which is now stored, means.
pub(super) async fn change(
    environment: &Environment,
    job: &Job,
    before: Option<&Delivery>,
    after: &Delivery,
) {
    let (state, attempts) = before.map_or((State::Pending, 0), |it| (it.state, it.attempts));
    let notice = match (after.state, &after.error) {
        (State::GivenUp, _) if state != State::GivenUp => {
            environment.metrics.record(Metric::CallbackGivenUp);
            given_up(job, after)
        }
        (State::Delivered, _) if state != State::Delivered => {
            Notice::normal("CompletionDelivered", format!("delivered {}", subject(job, after)))
        }
        (State::Pending, Some(error)) if after.attempts > attempts => {
            let message = format!("attempt {} at {}: {error}", after.attempts, subject(job, after));
            Notice::warning("DeliveryFailed", message)
        }
        _ => return,
    };
    tell(environment, job, notice).await;
}

/// Says why nothing can be done for the Job.
pub(super) async fn blocked(environment: &Environment, job: &Job, error: &Error) {
    let message = format!("cannot report {}: {error}", name(job));
    tell(environment, job, Notice::warning("DeliveryBlocked", message)).await;
}

/// Says that a deleted Job has gone unreported.
pub(super) async fn released(environment: &Environment, job: &Job) {
    environment.metrics.record(Metric::CallbackGivenUp);
    let message = format!("released the deleted Job {} without a report", name(job));
    tell(environment, job, Notice::warning("DeliveryGivenUp", message)).await;
}

async fn tell(environment: &Environment, job: &Job, notice: Notice) {
    let (events, publisher) = events::channel(environment);
    events.publish(job.object_ref(&()), notice);
    drop(events);
    publisher.await;
}

fn given_up(job: &Job, delivery: &Delivery) -> Notice {
    let attempts = format::count(delivery.attempts as usize, "attempt");
    let outlook = match job.metadata.deletion_timestamp {
        Some(_) => "the Job is being deleted".to_owned(),
        None => format!("to try again, annotate the Job with {REDELIVER}=true"),
    };
    let cause = delivery.error.as_ref().map(|error| format!(". Last error: {error}"));
    let (subject, cause) = (subject(job, delivery), cause.unwrap_or_default());
    let message = format!("gave up {subject} after {attempts}; {outlook}{cause}");
    Notice::warning("DeliveryGivenUp", message)
}

/// With the result, since the log may be the last place that has it.
fn subject(job: &Job, delivery: &Delivery) -> String {
    let result = match &delivery.completion {
        Some(completion) if completion.failed => format!("failure ({})", completion.reason),
        _ => "success".to_owned(),
    };
    format!("the {result} of {}", name(job))
}

fn name(job: &Job) -> String {
    format!("{}/{}", job.namespace().unwrap_or_default(), job.name_any())
}
