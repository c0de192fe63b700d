//! Clients that write all the time, one to each server.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use redis::RedisError;
use tokio::task::JoinSet;

use super::member::Member;

pub struct Writers {
    acknowledged: Arc<Mutex<BTreeSet<String>>>,
    _tasks: JoinSet<()>,
}

impl Writers {
    pub fn start(members: &[Member]) -> Self {
        let acknowledged = Arc::default();
        let _tasks =
            members.iter().map(|it| write(it.clone(), Arc::clone(&acknowledged))).collect();
        Self { acknowledged, _tasks }
    }

    /// The keys that a server has said it has written.
    pub fn acknowledged(&self) -> BTreeSet<String> {
        self.acknowledged.lock().unwrap().clone()
    }
}

/// Follows no redirection, so a server that takes a write which is not its own is found out.
async fn write(member: Member, acknowledged: Arc<Mutex<BTreeSet<String>>>) {
    let mut keys = (0..).map(|n| format!("{}/{n}", member.name));
    loop {
        if let Ok(mut connection) = member.connect().await {
            for key in keys.by_ref() {
                let answer = redis::cmd("SET").arg(&key).arg(1).exec_async(&mut connection).await;
                match answer.as_ref().map_err(RedisError::code) {
                    Ok(()) => _ = acknowledged.lock().unwrap().insert(key),
                    Err(Some(_)) => {}
                    Err(None) => break,
                }
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
