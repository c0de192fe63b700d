use std::sync::{Arc, OnceLock};

use kube_tasks_testkit::{Fault, Proxy};

use super::Operator;

/// Kills the operator that is put into the result at write number `index`, events aside: just
/// after it is applied, or just before.
pub fn kill_at_write(proxy: &Proxy, index: usize, applied: bool) -> Arc<OnceLock<Operator>> {
    let victim = Arc::new(OnceLock::<Operator>::new());
    let (mut writes, in_hook) = (0, victim.clone());
    proxy.intercept(move |request| {
        writes += usize::from(request.is_write() && request.resource != "events");
        if writes != index + 1 {
            return Fault::pass();
        }
        writes += 1;
        let victim = in_hook.clone();
        let kill = async move { victim.wait().kill() };
        if applied { Fault::pass().after(kill) } else { Fault::cut().before(kill) }
    });
    victim
}
