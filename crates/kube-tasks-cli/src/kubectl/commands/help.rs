//! The exact rules of each verb, which `--help` prints below its flags.

pub const RUN: &str = "\
Targets:
- svc/NAME has the pods that the Service selects.
- pod/NAME has that pod, and the other pods of its workload count for --max-unavailable. For
  another operator's pod, the target is the labels that all pods of its controller share.

Files and standard input must be UTF-8 of up to 48 KiB, and whoever can read tasks can read
them. With --stdin-secret a script must be a shell script of up to about 20 KiB.

On a terminal, each pod's output appears under its name. In a pipe, stdout has only the pods'
stdout, byte for byte, in the order in which they end. A line break is added between two pods if
the first has none. All else goes to stderr. When a step is tried again, the stdout of the
earlier try moves to stderr, and so does all that a cleanup prints.

With -o jsonl, each pod has a line with namespace, job, pod, state, stdout, stderr, exitCode and
truncated. exitCode is null for a failure that had none. If stdout is not UTF-8, stdoutBase64
has its bytes. A stderr that was cut changes the exit code only in this format.

If no operator picks the task up within --operator-timeout, or you press Ctrl-C before one does,
the task is withdrawn. Later, Ctrl-C leaves it running. The task is deleted with its target.

With several namespaces, each must have the target. The API server checks every task first, and
if it refuses one, none is created. If a creation fails after that, the error says which tasks
exist and which flags add the rest. The output is printed once all tasks have ended. The
strictest limits in a pool hold, so repeat --max-targets when you add to one.";

pub const WATCH: &str = "\
Without a terminal it prints a line for each change. The ETA is the average time of a pod so
far, so it is off when jobs differ in length.

For a pool, the exit code is 0 only if every task has succeeded. It is 1 if any has failed, even
one that was retried since. Otherwise it is 2 if any was deleted before its end was seen, 3 if
any was cancelled, and 1 if the pool has stopped for a task that is not being watched.

It warns of a dead operator if the task's wait is 30 seconds overdue, or if nobody holds the
leader's Lease. It finds that Lease only under its default name, and only if you may list Leases
in all namespaces.";

pub const LIST: &str = "\
A kind is listed once its operator has seen one of its tasks, and only if you may read it. With
-o or --no-headers, only `list schedules` has the schedules.";

pub const HISTORY: &str = "\
It keeps about 100 attempts that did not fail, and 24 KiB in all. With -o json it prints
createdBy, triggeredBy, entries, and dropped for how many are gone.";

pub const LOGS: &str = "\
A task keeps 4 MiB, which its pods and their two streams share equally. One stream has at most 1
MiB. Beyond that, the end is kept. -f is about three seconds behind, and shows ... where more
was printed than is kept.";

pub const CANCEL: &str = "\
Nothing new starts but cleanup. Work that can be stopped is told to stop, and the task keeps its
target until that work ends or timeouts.grace has passed. A disrupted pod that is not proven
back by then is left out, and so is each one that an abandoned task had out.";

pub const SKIP: &str = "\
A pod that has begun can be skipped only if its job has cleanup, and only between two attempts.";

pub const RETRY: &str = "\
The new task has the same spec, overrides and skips. It joins the same pool, so it may have to
wait for resume-pool.";

pub const TRIGGER: &str = "\
It works on a suspended schedule too. The task is no tick, so it is outside the overlap policy,
the history limits and the last result. If you may not read tasks, this returns with 0 and a
warning once the task exists.";

pub const RESUME_POOL: &str = "\
It forgets the failures so far, and does not run those tasks again. To delete them does not
resume a pool, which is remembered for at least 30 days. After --operator-timeout this exits
with 2, and the request stays.";

pub const PUT_BACK: &str = "\
It does nothing to the pod, and does not check that it serves. If any of the pods is not left
out, it changes nothing. It refuses an old pod of a Deployment that runs beside its successor,
since that one has to be deleted.";

pub const FREEZE: &str = "\
A freeze of a workload holds every task on its pods, whatever their target. Read-only work
passes it.

It sets the annotation kube-tasks.io/frozen. `kubectl rollout undo` replaces a Deployment's
annotations, so there it also sets a label of that name and the annotation
kube-tasks.io/frozen-with. If you edit only the annotation of a Deployment:
- A rollback can lift your freeze, or bring it back.
- A thaw of what `freeze` has set lasts only until the next rollback.
- A freeze with exactly the reason that a rollback had restored is ignored.";
