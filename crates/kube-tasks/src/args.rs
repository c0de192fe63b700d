//! Reads a job's arguments, with errors that say what to write instead.

use kube_tasks_core::wording;
use serde::de::{self, DeserializeOwned, Visitor};
use serde_json::{Map, Value};

/// The error starts with the path of the field, from `args` on.
pub(crate) fn parse<A: DeserializeOwned>(args: &Map<String, Value>) -> Result<A, String> {
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path<'_>| {
        // serde_ignored marks the inside of an Option with a question mark.
        unknown.get_or_insert_with(|| path.to_string().replace(".?", ""));
    };
    let object = Value::Object(args.clone());
    let parsed =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&object, &mut note));
    if let Some(name) = unknown {
        return Err(match field_names::<A>() {
            names if name.contains('.') || names.is_empty() => {
                format!("args.{name}: unknown argument")
            }
            names => format!("args.{name}: unknown argument; there are {}", wording::list(names)),
        });
    }
    parsed.or_else(|error| match (A::deserialize(Value::Null), args.keys().next()) {
        (Ok(nothing), None) => Ok(nothing),
        (Ok(_), Some(name)) if size_of::<A>() == 0 => {
            Err(format!("args.{name}: the command takes no arguments"))
        }
        _ => Err(describe("args", &error)),
    })
}

/// `root.path: problem`.
pub(crate) fn describe(
    root: &str,
    error: &serde_path_to_error::Error<serde_json::Error>,
) -> String {
    match error.path().iter().next() {
        None => format!("{root}: {}", error.inner()),
        Some(_) => format!("{root}.{}: {}", error.path(), error.inner()),
    }
}

/// The fields that a derived `Deserialize` asks for.
pub(crate) fn field_names<A: DeserializeOwned>() -> &'static [&'static str] {
    let mut names: &'static [&'static str] = &[];
    // The probe always fails, once it has seen the names.
    let _ = A::deserialize(Probe(&mut names));
    names
}

struct Probe<'a>(&'a mut &'static [&'static str]);

impl<'de> de::Deserializer<'de> for Probe<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("probed"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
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
    fn the_unit_type_stands_for_no_arguments() {
        assert_eq!(read(json!({})), Ok(()));
        assert_eq!(
            read::<()>(json!({"x": 1})).unwrap_err(),
            "args.x: the command takes no arguments"
        );
    }
}
