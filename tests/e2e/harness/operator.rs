use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use kube::{Client, Config};
use kube_tasks::Environment;
use kube_tasks::operator::Service;
use tokio::sync::oneshot;

/// A controller on a runtime of its own, so that all of it can be stopped dead.
#[derive(Clone)]
pub struct Operator(Arc<Life>);

struct Life(Mutex<Option<(oneshot::Sender<()>, JoinHandle<()>)>>);

impl Operator {
    pub fn start(controller: impl Service, namespace: &str, config: Config) -> Self {
        let namespace = namespace.to_owned();
        let (kill, killed) = oneshot::channel::<()>();
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(async {
                let client = Client::try_from(config).unwrap();
                let environment = Environment::new(client).namespaces([namespace]);
                tokio::select! {
                    biased;
                    _ = killed => {}
                    result = controller.serve(environment) => result.unwrap(),
                }
            });
        });
        Self(Arc::new(Life(Mutex::new(Some((kill, thread))))))
    }

    /// Returns once nothing of the operator runs any more.
    pub fn kill(&self) {
        self.0.end();
    }

    pub fn is_dead(&self) -> bool {
        self.0.0.lock().unwrap().is_none()
    }
}

impl Life {
    fn end(&self) {
        let mut life = self.0.lock().unwrap();
        if let Some((kill, thread)) = life.take() {
            drop(kill);
            assert!(thread.join().is_ok() || std::thread::panicking(), "the controller failed");
        }
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        self.end();
    }
}
