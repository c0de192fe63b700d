//! The sizes that keep a task's record small.

/// Pods in one job.
pub const PODS: usize = 10_000;
/// Pods in all the distinct pod lists of a task.
pub(crate) const LISTED_PODS: usize = 50_000;
/// Jobs in one task.
pub(crate) const JOBS: usize = 100;
/// Steps in one sequence.
pub(crate) const STEPS: usize = 32;
/// Pods in flight in one task.
pub(crate) const IN_FLIGHT: usize = 200;
/// Bytes of a job's name or command.
pub const NAME_BYTES: usize = 253;
/// Bytes of one job's arguments, as JSON.
pub(crate) const ARGS_BYTES: usize = 64 * 1024;
/// How deep one argument may be nested. The JSON of a ledger is read to a depth of 128.
pub(crate) const ARGS_DEPTH: usize = 100;
/// Bytes of an executor's handle, as JSON.
pub(crate) const HANDLE_BYTES: usize = 256;
/// Bytes of the text kept for one pod, as JSON.
pub const NOTE_BYTES: usize = 256;
/// Finished pods whose text is kept.
pub(crate) const NOTES: usize = 50;
/// Bytes of the message of a wait or an end, as JSON.
pub(crate) const MESSAGE_BYTES: usize = 2048;
/// Bytes of a dry run's report, as JSON.
pub(crate) const REPORT_BYTES: usize = 16 * 1024;
/// Bytes of a ledger: half of what an object's annotations may hold.
pub const LEDGER_BYTES: usize = 128 * 1024;
/// Bytes of a ledger that is read. A migration may have taken one past the size that it was admitted for.
pub(crate) const STORED_LEDGER_BYTES: usize = 2 * LEDGER_BYTES;
/// Canaries that are followed by their UIDs. Any more are followed by name.
pub(crate) const CANARIES: usize = 200;
/// The entries of a task's history.
pub const HISTORY_BYTES: usize = 24 * 1024;
/// Those of them that tell of no failure and no brake. Every write of the task sends them back twice.
pub(crate) const ROUTINE_HISTORY_BYTES: usize = 2 * 1024;
/// Bytes of a checkpoint, as JSON.
pub const CHECKPOINT_BYTES: usize = 1024;
/// Values that one job declares.
pub const VALUES: usize = 16;
/// Bytes of one value, as JSON.
pub(crate) const VALUE_BYTES: usize = 4096;
/// Bytes of the name of a step or a value.
pub(crate) const LABEL_BYTES: usize = 63;
/// How often a guard may send one pod back to its first step.
pub const REWINDS: u32 = 10;
/// How often a roll goes over its pods, if its template changes meanwhile.
pub(crate) const PASSES: u32 = 3;
/// Bytes of all annotations of one object, which the API server sets.
pub const ANNOTATION_BYTES: usize = 256 * 1024;
/// Tasks in the policy's `after`.
pub(crate) const PREREQUISITES: usize = 50;
