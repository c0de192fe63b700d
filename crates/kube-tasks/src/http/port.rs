use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{Error, ErrorKind};

/// A pod's TCP port, by number or by name.
///
/// A `u16`, a string or an `IntOrString` converts into it. A string of digits is a number.
///
/// ```
/// use kube_tasks::http::{PodHttp, Port};
///
/// PodHttp::builder().port(8080).build()?;
/// PodHttp::builder().port("admin").build()?;
/// PodHttp::builder().port(Port::named("admin").in_container("db").or(8080)).build()?;
/// # Ok::<(), kube_tasks::http::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Port {
    port: IntOrString,
    container: Option<String>,
    fallback: Option<u16>,
}

impl Port {
    /// The port of this name, in the first container or sidecar that declares one.
    pub fn named(name: impl Into<String>) -> Self {
        Self::new(IntOrString::String(name.into()))
    }

    /// Looks for the name in this container only.
    pub fn in_container(mut self, container: impl Into<String>) -> Self {
        self.container = Some(container.into());
        self
    }

    /// Uses this number on a pod that lacks the name.
    pub fn or(mut self, fallback: u16) -> Self {
        self.fallback = Some(fallback);
        self
    }

    fn new(port: IntOrString) -> Self {
        Self { port, container: None, fallback: None }
    }

    pub(crate) fn resolve(&self, pod: &Pod) -> Result<u16, Error> {
        let number = match &self.port {
            IntOrString::Int(number) => *number,
            IntOrString::String(name) => self.look_up(name, pod)?,
        };
        let valid = u16::try_from(number).ok().filter(|number| *number != 0);
        valid.ok_or_else(|| Error::invalid(format!("port {number} is not between 1 and 65535")))
    }

    fn look_up(&self, name: &str, pod: &Pod) -> Result<i32, Error> {
        let found = crate::address::named_port(pod, name, self.container.as_deref());
        let missing = |why| Error::unsent(ErrorKind::NoPort, why);
        found.or_else(|why| self.fallback.map(i32::from).ok_or_else(|| missing(why)))
    }
}

impl From<u16> for Port {
    fn from(number: u16) -> Self {
        Self::new(IntOrString::Int(number.into()))
    }
}

impl From<&str> for Port {
    fn from(text: &str) -> Self {
        // Kubernetes wants a letter in every port name, so digits are never a name.
        text.parse().map_or_else(|_| Self::named(text), |n| Self::new(IntOrString::Int(n)))
    }
}

impl From<String> for Port {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<IntOrString> for Port {
    fn from(port: IntOrString) -> Self {
        match port {
            IntOrString::String(text) => text.into(),
            number => Self::new(number),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn resolve(port: impl Into<Port>) -> Result<u16, Error> {
        let port_of = |name, number| json!({"name": name, "containerPort": number});
        let pod = json!({"spec": {
            "containers": [
                {"name": "db", "ports": [
                    port_of("admin", 1),
                    {"name": "gossip", "containerPort": 2, "protocol": "UDP"},
                ]},
                {"name": "agent", "ports": [port_of("admin", 3)]},
            ],
            "initContainers": [
                {"name": "setup", "ports": [port_of("gone", 4)]},
                {"name": "mesh", "restartPolicy": "Always", "ports": [port_of("side", 5)]},
            ],
        }});
        port.into().resolve(&serde_json::from_value(pod).unwrap())
    }

    #[test]
    fn resolves_numbers_names_containers_and_fallbacks() {
        assert_eq!(resolve(80).unwrap(), 80);
        assert_eq!(resolve(IntOrString::String("80".into())).unwrap(), 80);
        assert_eq!(resolve("admin").unwrap(), 1);
        assert_eq!(resolve("side").unwrap(), 5);
        assert_eq!(resolve(Port::named("admin").in_container("agent").or(9)).unwrap(), 3);
        assert_eq!(resolve(Port::named("side").in_container("db").or(9)).unwrap(), 9);
    }

    #[test]
    fn a_missing_name_lists_the_choices() {
        for name in ["nope", "gossip", "gone"] {
            let error = resolve(name).unwrap_err();
            assert_eq!((error.kind(), error.may_have_arrived()), (ErrorKind::NoPort, false));
            assert!(error.to_string().ends_with(r#"["admin", "admin", "side"]"#), "{error}");
        }
    }

    #[test]
    fn a_number_out_of_range_is_invalid() {
        for number in ["0", "-1", "65536"] {
            assert_eq!(resolve(number).unwrap_err().kind(), ErrorKind::Invalid);
        }
    }
}
