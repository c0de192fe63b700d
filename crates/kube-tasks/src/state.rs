//! Hands an author's own state to any kind of handler.

/// Makes a handler of a function that also takes your state, as its first argument. It serves for a
/// step, a guard, a chooser, a gate, a command and a reconciler.
///
/// Each call gets a clone, so put what is large or shared into an `Arc`.
///
/// ```
/// use k8s_openapi::api::core::v1::Pod;
/// use kube_tasks::{Attempt, Candidates, Result, Work, with_state};
///
/// #[derive(Clone)]
/// struct Db { password: String }
///
/// async fn flush(db: Db, pod: Pod, _: Attempt) -> Result<()> { Ok(()) }
/// async fn leader_last(db: Db, pods: Candidates) -> Result<Candidates> { Ok(pods) }
///
/// let db = Db { password: "hunter2".into() };
/// let work = Work::per_pod(with_state(&db, flush)).choose_with(with_state(&db, leader_last));
/// ```
pub fn with_state<S: Clone, Args, F: TakesState<S, Args>>(state: &S, function: F) -> F::Handler {
    function.bind(state.clone())
}

/// A function of a state and one to three more arguments.
#[diagnostic::on_unimplemented(
    message = "`{Self}` must take a `{S}` by value as its first argument"
)]
pub trait TakesState<S, Args> {
    type Handler;

    fn bind(self, state: S) -> Self::Handler;
}

macro_rules! takes_state {
    ($($value:ident: $Type:ident),*) => {
        impl<S, F, R, $($Type),*> TakesState<S, ($($Type,)*)> for F
        where
            S: Clone + Send + Sync + 'static,
            F: Fn(S, $($Type),*) -> R + Send + Sync + 'static,
        {
            type Handler = Box<dyn Fn($($Type),*) -> R + Send + Sync>;

            fn bind(self, state: S) -> Self::Handler {
                Box::new(move |$($value),*| self(state.clone(), $($value),*))
            }
        }
    };
}

takes_state!(a: A);
takes_state!(a: A, b: B);
takes_state!(a: A, b: B, c: C);
