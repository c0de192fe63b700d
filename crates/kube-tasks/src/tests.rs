//! Auto traits are part of the API, and a private field can take one away unseen.

use std::fmt::Debug;

use crate::executors::*;
use crate::runtime::*;
use crate::store::*;
use crate::*;

fn shared<T: Debug + Send + Sync + 'static>() {}

fn cloned<T: Clone + Debug + Send + Sync + 'static>() {}

#[expect(dead_code, reason = "it only has to compile")]
fn public_types_keep_their_traits<T: Task, O: jobs::OwnerStatus, A: agent::Agent>() {
    shared::<(Controller<T>, error::StdError, StoreError, completion::Courier)>();
    shared::<(jobs::JobController<O>, jobs::JobSync<O>, jobs::JobContext)>();
    shared::<agent::AgentController<A>>();
    cloned::<(Context<T>, Work, Gate, Attempt, Outcome, Error, Environment, Election, Health)>();
    cloned::<(
        Delegate,
        RestartStatefulSet,
        RunJob,
        ReadyAction,
        AnnotationStore<()>,
        StoredLedger,
        Saved,
    )>();
    cloned::<(jobs::DesiredJob, jobs::JobReport, jobs::JobView, agent::AgentReport)>();
    #[cfg(feature = "exec")]
    cloned::<(Exec, ExecOutput)>();
    #[cfg(feature = "http")]
    {
        use crate::http::{PodHttp, PodHttpBuilder, Request, Response, Tls, UrlHttp};
        cloned::<(PodHttp, PodHttpBuilder, UrlHttp, Response, Tls, Probe)>();
        shared::<(Request<'static>, completion::HttpReporter)>();
    }
    #[cfg(feature = "metrics")]
    cloned::<Metrics>();
    #[cfg(feature = "operator")]
    {
        fn sent<T: Debug + Send>() {}
        sent::<operator::Operator>();
    }
}
