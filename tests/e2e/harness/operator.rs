use std::sync::{Arc, Mutex};

use kube::Config;
use kube_tasks::Environment;
use kube_tasks::operator::Runnable;
use kube_tasks_testkit::LocalOperator;

/// A controller in this process, which any clone can kill.
#[derive(Clone)]
pub struct Operator(Arc<Mutex<Option<LocalOperator>>>);

impl Operator {
    pub fn start(controller: impl Runnable, namespace: &str, config: Config) -> Self {
        let namespace = namespace.to_owned();
        let main = async move |client| {
            controller.serve(Environment::new(client).namespaces([namespace])).await.unwrap();
        };
        Self(Arc::new(Mutex::new(Some(LocalOperator::start(config, main).unwrap()))))
    }

    /// Returns once nothing of the operator runs any more.
    pub fn kill(&self) {
        *self.0.lock().unwrap() = None;
    }

    pub fn is_dead(&self) -> bool {
        self.0.lock().unwrap().is_none()
    }
}
