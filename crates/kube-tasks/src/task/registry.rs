//! A controller's commands by name, with their argument types erased.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube_tasks_core::format;
use serde_json::{Map, Value};

use crate::status::Counts;
use crate::task::args;
use crate::{Command, Context, Error, Gate, Result, Task, Work};

type Args = Map<String, Value>;

pub(crate) struct Registry<T>(BTreeMap<String, Arc<dyn Handler<T>>>);

impl<T: Task> Registry<T> {
    pub fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// Returns whether the name was free.
    pub fn insert(&mut self, name: &str, command: impl Command<T>) -> bool {
        self.0.insert(name.to_owned(), Arc::new(command)).is_none()
    }

    pub fn get(&self, name: &str) -> Result<&dyn Handler<T>> {
        self.0.get(name).map(AsRef::as_ref).ok_or_else(|| {
            let known = self.0.keys().map(String::as_str).collect::<Vec<_>>();
            let known = if known.len() <= 30 { known.join(", ") } else { format::list(known) };
            Error::terminal(format!("unknown command {name:?}; there are {known}"))
        })
    }

    #[cfg_attr(not(feature = "operator"), expect(dead_code, reason = "only manifests need them"))]
    pub fn rules(&self) -> impl Iterator<Item = PolicyRule> {
        self.0.values().flat_map(|command| command.rules())
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }
}

/// [`Command`], with arguments as JSON.
#[async_trait]
pub(crate) trait Handler<T: Task>: Send + Sync {
    fn rules(&self) -> Vec<PolicyRule>;
    fn has_hooks(&self) -> bool;
    fn check(&self, args: &Args) -> Result<()>;
    async fn work(&self, cx: &Context<T>, args: &Args) -> Result<Work>;
    async fn validate(&self, cx: &Context<T>, args: &Args) -> Result<()>;
    async fn gate(&self, cx: &Context<T>, args: &Args, next: Option<&Pod>) -> Result<Gate>;
    async fn before(&self, cx: &Context<T>, args: &Args) -> Result<()>;
    async fn after(&self, cx: &Context<T>, args: &Args, pods: Counts) -> Result<()>;
}

fn typed<A: serde::de::DeserializeOwned>(args: &Args) -> Result<A> {
    args::parse(args).map_err(Error::terminal)
}

#[async_trait]
impl<T: Task, C: Command<T>> Handler<T> for C {
    fn rules(&self) -> Vec<PolicyRule> {
        Command::rules(self)
    }

    fn has_hooks(&self) -> bool {
        Command::has_hooks(self)
    }

    fn check(&self, args: &Args) -> Result<()> {
        typed::<C::Args>(args).map(drop)
    }

    async fn work(&self, cx: &Context<T>, args: &Args) -> Result<Work> {
        Command::work(self, cx, typed(args)?).await
    }

    async fn validate(&self, cx: &Context<T>, args: &Args) -> Result<()> {
        Command::validate(self, cx, &typed(args)?).await
    }

    async fn gate(&self, cx: &Context<T>, args: &Args, next: Option<&Pod>) -> Result<Gate> {
        Command::gate(self, cx, &typed(args)?, next).await
    }

    async fn before(&self, cx: &Context<T>, args: &Args) -> Result<()> {
        Command::before(self, cx, &typed(args)?).await
    }

    async fn after(&self, cx: &Context<T>, args: &Args, pods: Counts) -> Result<()> {
        Command::after(self, cx, &typed(args)?, pods).await
    }
}
