//! Where a pod listens.

use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::core::v1::Pod;
use kube_tasks_core::jobs::is_active;

use crate::{Error, Result, text};

/// The IP of `pod` with its TCP port of this name or number, to dial with a client of your own.
///
/// A pod that has no IP or has ended gives a retryable error, and one without the port a terminal
/// error.
pub fn pod_address(pod: &Pod, port: &str) -> Result<SocketAddr> {
    let ip = pod_ip(pod).map_err(unreachable)?;
    let number = port.parse().or_else(|_| named_port(pod, port, None).map_err(Error::terminal))?;
    let valid = u16::try_from(number).ok().filter(|&number| number != 0);
    let invalid = || Error::terminal(format!("port {number} is not between 1 and 65535"));
    Ok(SocketAddr::new(ip, valid.ok_or_else(invalid)?))
}

/// The status of a pod that has ended keeps its IP, which by now may be another pod's.
pub(crate) fn refuse_ended(pod: &Pod) -> Result<(), &'static str> {
    is_active(pod).then_some(()).ok_or("the pod has ended")
}

pub(crate) fn pod_ip(pod: &Pod) -> Result<IpAddr, &'static str> {
    refuse_ended(pod)?;
    let ip = pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()?.parse().ok());
    ip.ok_or("the pod has no IP")
}

pub(crate) fn unreachable(why: &str) -> Error {
    Error::no_effect(why).for_lack_of_pod()
}

/// Looks in `container`, or else in all containers and sidecars.
pub(crate) fn named_port(pod: &Pod, name: &str, container: Option<&str>) -> Result<i32, String> {
    let containers = pod.spec.iter().flat_map(|spec| {
        let init = spec.init_containers.iter().flatten();
        let sidecars = init.filter(|c| c.restart_policy.as_deref() == Some("Always"));
        spec.containers.iter().chain(sidecars)
    });
    let named: Vec<_> = containers
        .filter(|c| container.is_none_or(|wanted| wanted == c.name))
        .flat_map(|c| c.ports.iter().flatten())
        .filter(|port| port.protocol.as_deref().is_none_or(|protocol| protocol == "TCP"))
        .filter_map(|port| Some((port.name.as_deref()?, port.container_port)))
        .collect();
    named.iter().find(|port| port.0 == name).map(|port| port.1).ok_or_else(|| {
        let place = container.map_or("the pod".to_owned(), |name| format!("container {name:?}"));
        let names: Vec<_> = named.iter().map(|port| port.0).collect();
        text::cut(&format!("{place} has no TCP port named {name:?}; it has {names:?}"), 512)
    })
}

#[test]
fn an_address_has_the_pods_ip_and_a_port_by_name_or_number() {
    use crate::error::ErrorKind;
    let container =
        serde_json::json!({"name": "db", "ports": [{"name": "sql", "containerPort": 5432}]});
    let pod =
        serde_json::json!({"spec": {"containers": [container]}, "status": {"podIP": "fd00::7"}});
    let pod: Pod = serde_json::from_value(pod).unwrap();
    assert_eq!(pod_address(&pod, "sql").unwrap().to_string(), "[fd00::7]:5432");
    assert_eq!(pod_address(&pod, "80").unwrap().port(), 80);
    for port in ["admin", "0", "70000"] {
        assert_eq!(pod_address(&pod, port).unwrap_err().kind(), ErrorKind::Terminal);
    }
    assert_eq!(pod_address(&Pod::default(), "sql").unwrap_err().kind(), ErrorKind::NoEffect);
}
