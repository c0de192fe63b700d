//! Parses what a person wrote, so that a misspelt field is not dropped in silence.

use http::header::CONTENT_TYPE;
use kube::Api;
use serde::de::{self, DeserializeOwned, Visitor};
use serde_json::Value;

use crate::runtime::malformed::{Malformed, explain};

pub(crate) enum Mistake {
    /// The path of the first field that the type lacks.
    Unknown(String),
    Malformed(Malformed),
}

/// An unknown field comes first, since it is often why another is missing.
pub(crate) fn parse<T: DeserializeOwned>(written: &Value) -> Result<T, Mistake> {
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path<'_>| {
        // serde_ignored marks the inside of an Option with a question mark.
        unknown.get_or_insert_with(|| path.to_string().replace(".?", ""));
    };
    let parsed =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(written, &mut note));
    match unknown {
        Some(field) => Err(Mistake::Unknown(field)),
        None => parsed.map_err(|failure| Mistake::Malformed(explain::<T>(written, &failure))),
    }
}

/// Creates `object`, unless the API server would drop a field. kube's `PostParams` cannot ask that.
pub(crate) async fn create<K: kube::Resource + Clone + DeserializeOwned>(
    api: &Api<K>,
    object: &Value,
) -> kube::Result<K> {
    let request = http::Request::post(format!("{}?fieldValidation=Strict", api.resource_url()));
    let request = request.header(CONTENT_TYPE, "application/json").body(object.to_string().into());
    api.clone().into_client().request(request.map_err(kube::Error::HttpError)?).await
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
