//! Reads a job's arguments, with errors that say what to write instead.

use kube_tasks_core::format;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::runtime::strict::{self, Mistake};

/// The error starts with the path of the field, from `args` on.
pub(crate) fn parse<A: DeserializeOwned>(args: &Map<String, Value>) -> Result<A, String> {
    let error = match strict::parse(&Value::Object(args.clone())) {
        Ok(parsed) => return Ok(parsed),
        Err(Mistake::Unknown(name)) => return Err(unknown::<A>(&name)),
        Err(Mistake::Malformed(error)) => error,
    };
    match (A::deserialize(Value::Null), args.keys().next()) {
        (Ok(nothing), None) => Ok(nothing),
        (Ok(_), Some(name)) if size_of::<A>() == 0 => {
            Err(format!("args.{name}: the command takes no arguments"))
        }
        _ if error.path.is_empty() => Err(format!("args: {error}")),
        _ => Err(format!("args.{error}")),
    }
}

fn unknown<A: DeserializeOwned>(name: &str) -> String {
    match strict::field_names::<A>() {
        names if name.contains('.') || names.is_empty() => format!("args.{name}: unknown argument"),
        names => format!("args.{name}: unknown argument; there are {}", format::list(names)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Args {
        table: String,
        threads: Option<u8>,
    }

    fn read<A: DeserializeOwned>(args: Value) -> Result<A, String> {
        parse(args.as_object().unwrap())
    }

    #[test]
    fn each_mistake_is_named() {
        for (args, message) in [
            (json!({}), "args: missing field `table`"),
            (json!({"tabel": "t"}), "args.tabel: unknown argument; there are table, threads"),
            (
                json!({"table": "t", "threads": 300}),
                "args.threads: invalid value: integer `300`, expected u8",
            ),
        ] {
            assert_eq!(read::<Args>(args).unwrap_err(), message);
        }
        assert_eq!(read(json!({"table": "t"})), Ok(Args { table: "t".into(), threads: None }));
    }

    #[test]
    fn a_flattened_argument_is_named() {
        #[derive(Debug, serde::Deserialize)]
        struct Outer {
            #[serde(rename = "keyspace")]
            _keyspace: String,
            #[serde(flatten)]
            _args: Args,
        }
        for (args, start) in [
            (json!({"keyspace": "k", "table": "t", "threads": 300}), "args.threads: invalid value"),
            (json!({"keyspace": "k", "table": 7, "threads": 3}), "args.table: invalid type"),
            (json!({"keyspace": "k", "threads": 3}), "args: missing field `table`"),
        ] {
            let message = read::<Outer>(args).unwrap_err();
            assert!(message.starts_with(start), "{message}");
        }
    }

    #[test]
    fn the_unit_type_stands_for_no_arguments() {
        assert_eq!(read(json!({})), Ok(()));
        assert_eq!(
            read::<()>(json!({"x": 1})).unwrap_err(),
            "args.x: the command takes no arguments"
        );
    }
}
