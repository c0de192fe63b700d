//! What the engine leaves on objects, and tools find them by.

/// On a task that has work in flight.
pub const FINALIZER: &str = "kube-tasks.io/work-in-flight";
/// On a task that a schedule has created, until the schedule has recorded its tick.
pub const TICK_FINALIZER: &str = "kube-tasks.io/tick";
/// The label of the objects with a task's output. Its value is the task's UID.
pub const OUTPUT_OF: &str = "kube-tasks.io/output-of";
/// On a task that a schedule has created: the schedule's name, shortened to fit a label.
pub const SCHEDULE: &str = "kube-tasks.io/schedule";
/// On a task that a schedule has created: which schedule, and for which tick.
pub const TICK: &str = "kube-tasks.io/tick";
/// On a schedule: its record.
pub const TICKS: &str = "kube-tasks.io/ticks";

/// On a run: its owner wants another. It finishes the pods that have begun, and ends. `TaskSync`
/// writes this.
pub const SUPERSEDED: &str = "kube-tasks.io/superseded";
/// On a run: the run that it has superseded, and since when that was in line. It takes that one's
/// place. `TaskSync` writes this.
pub const FOLLOWS: &str = "kube-tasks.io/follows";
/// On a task: the record of its attempts and brakes, written by the operator.
pub const HISTORY: &str = "kube-tasks.io/history";

/// On a leader's Lease: the namespaces that it serves, with commas between them. Absent for all.
pub const NAMESPACES: &str = "kube-tasks.io/namespaces";

/// How the line begins that says which container a command was given, when none was named.
pub const DEFAULTED_CONTAINER: &str = "Defaulted container ";

/// The name of the value that holds the last line of a step's output.
pub const RESULT: &str = "result";

/// The `observedGeneration` of a task or a schedule that no operator has seen.
pub const UNOBSERVED: i64 = -1;

/// The default status in their CRDs. Flux takes a resource without any status for finished.
pub fn unobserved_status() -> serde_json::Value {
    serde_json::json!({"observedGeneration": UNOBSERVED})
}

/// What the key of every annotation that steers a task starts with.
pub const PREFIX: &str = "kube-tasks.io/";
