//! The rights that the author of a PodTask or a schedule needs, for the admission policy.

use kube_tasks::operator::RequiredRights;
use kube_tasks::rbac::rule;

/// Each method with the verb that the API server's proxy takes it for.
const VERBS: [(&str, &str); 5] = [
    ("GET", "get"),
    ("POST", "create"),
    ("PUT", "update"),
    ("PATCH", "patch"),
    ("DELETE", "delete"),
];

/// A restart that passes a PodDisruptionBudget is a deletion.
const DELETES: &str = "variables.task.jobs.exists(job, ([job] + job.?steps.orValue([])).exists(step, \
    has(step.restart) && (step.restart.?outdated.orValue(false) || job.?repair.orValue(false) \
    || job.?ignoreDisruptionBudgets.orValue(false))))";

/// The names of the Secrets of one `step`, with spaces between them.
const SECRETS: &str = "step.?exec.?stdinFrom.?secret.orValue('') + (!has(step.http) ? '' : ' ' \
    + step.http.?tls.?ca.?secret.orValue('') + ' ' \
    + step.http.?tls.?clientCertificate.?secret.orValue('') + ' ' \
    + step.http.?headersFrom.orValue({}).map(name, string(step.http.headersFrom[name].secret)).join(' '))";

/// For the spec of a PodTask, which is at `path` in the object.
pub fn required(path: &str) -> RequiredRights {
    let in_pods = |resource, verb| rule("", &[resource], &[verb]);
    let any_step =
        |test: &str| format!("variables.steps.exists(steps, steps.exists(step, {test}))");
    // CEL can flatten a list of lists only from Kubernetes 1.34 on.
    let secrets = format!(
        "variables.steps.map(steps, steps.map(step, string({SECRETS})).join(' ')).join(' ')\
         .split(' ').filter(name, name != '')"
    );
    let mut rights = RequiredRights::new()
        .variable("task", &format!("dyn(object.{path})"))
        .variable(
            "steps",
            "variables.task.jobs.map(job, [job] + job.?steps.orValue([]) + job.?finally.orValue([]) \
             + [job.?pods.?lastIf.orValue({}), job.?pods.?onlyIf.orValue({})]) \
             + [[variables.task.?gate.orValue({})]]",
        )
        .when(&any_step("has(step.exec)"), in_pods("pods/exec", "create"));
    for (method, verb) in VERBS {
        let uses = format!(
            "has(step.http) && step.http.?method.orValue('GET').upperAscii() == '{method}'"
        );
        rights = rights.when(&any_step(&uses), in_pods("pods/proxy", verb));
    }
    rights
        .when(&any_step("has(step.job)"), rule("batch", &["jobs"], &["create"]))
        .when(&any_step("has(step.restart)"), in_pods("pods/eviction", "create"))
        .when(DELETES, in_pods("pods", "delete"))
        .for_each_name(&secrets, rule("", &["secrets"], &["get"]))
}
