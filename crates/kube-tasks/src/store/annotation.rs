use std::borrow::Cow;
use std::fmt::Debug;

use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::runtime::object::Object;
use crate::runtime::timeout::API_TIMEOUT;

/// How often [`AnnotationStore::update`] starts over after a conflict.
const CONFLICTS: usize = 20;

type Migration<T> = fn(u32, Value) -> Result<T, serde_json::Error>;

/// A typed, versioned record in one annotation of any object, written by compare-and-swap.
///
/// The record lives and dies with its object. That suits facts about one incarnation of a pod,
/// such as what has already been done to it:
///
/// The annotation holds `{"version":1,"write":"<nonce>","value":<the record>}`.
#[derive(educe::Educe)]
#[educe(Clone(bound(false)))]
pub struct AnnotationStore<T> {
    key: Cow<'static, str>,
    version: u32,
    migrate: Option<Migration<T>>,
}

#[derive(Serialize, Deserialize)]
struct Envelope<V> {
    version: u32,
    /// Tells our write from another writer's equal one, when the reply is lost.
    #[serde(default)]
    write: String,
    value: V,
}

/// Why a record could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The object has changed since it was read.
    #[error("the object has changed since it was read")]
    Conflict,
    /// The object was deleted, and perhaps replaced by another of its name.
    #[error("the object is gone")]
    Gone,
    /// Trying again will not help. The annotation does not hold such a record, or has a version that
    /// this store cannot read; a webhook has edited what was written; or the metadata did not come
    /// from the API server.
    #[error("{0}")]
    Unusable(String),
    /// The API server did not answer in time. A write may still be applied.
    #[error("the API server did not answer in time")]
    TimedOut,
    /// The request failed.
    #[error(transparent)]
    Api(kube::Error),
}

impl<T> AnnotationStore<T> {
    /// Version 1 of a record under the annotation `key`.
    pub const fn new(key: &'static str) -> Self {
        Self { key: Cow::Borrowed(key), version: 1, migrate: None }
    }

    /// Like [`new`](Self::new), for a key that is made at run time.
    pub(crate) fn with_key(key: impl Into<String>) -> Self {
        Self { key: Cow::Owned(key.into()), version: 1, migrate: None }
    }

    /// Writes `version`, and reads each older one through `migrate`, which is told its number. A
    /// newer one is always an error.
    #[must_use]
    pub const fn version(mut self, version: u32, migrate: Migration<T>) -> Self {
        self.version = version;
        self.migrate = Some(migrate);
        self
    }

    pub(crate) fn text<'a>(&self, object: &'a ObjectMeta) -> Option<&'a str> {
        object.annotations.as_ref()?.get(&*self.key).map(String::as_str)
    }

    /// Replaces the annotation, if `object` is still current, and sets `another` in the same write.
    pub(crate) async fn swap<K: Object>(
        &self,
        api: &Api<K>,
        object: &ObjectMeta,
        text: Option<&str>,
        another: Option<(&str, &str)>,
    ) -> Result<ObjectMeta, StoreError> {
        let (name, version) = identity(object)?;
        let mut annotations = json!({ &*self.key: text });
        if let Some((key, value)) = another {
            annotations[key] = value.into();
        }
        let patch = json!({"metadata": {"resourceVersion": version, "annotations": annotations}});
        // The patch can hold no unknown field, so the server need not search the object for one.
        let (params, patch) = (PatchParams::default().validation_ignore(), Patch::Merge(patch));
        let stored = request(api.patch_metadata(name, &params, &patch)).await?.metadata;
        if self.text(&stored) != text {
            return Err(self.unusable("did not keep what was written to it"));
        }
        Ok(stored)
    }

    /// Removes the record, if `object` is still current. Returns the new metadata.
    pub async fn remove<K>(
        &self,
        api: &Api<K>,
        object: &ObjectMeta,
    ) -> Result<ObjectMeta, StoreError>
    where
        K: Resource + Clone + DeserializeOwned + Debug,
    {
        self.swap_and_confirm(api, object, None).await
    }

    /// Reads the object after a failure, because a lost reply, or kube's own repeat of an applied
    /// write, makes a success look like one.
    async fn swap_and_confirm<K: Object>(
        &self,
        api: &Api<K>,
        object: &ObjectMeta,
        text: Option<&str>,
    ) -> Result<ObjectMeta, StoreError> {
        match self.swap(api, object, text, None).await {
            Err(error @ (StoreError::Conflict | StoreError::TimedOut | StoreError::Api(_))) => {
                match read_live(api, object).await {
                    Ok(live) if self.text(&live) == text => Ok(live),
                    Err(StoreError::Gone) => Err(StoreError::Gone),
                    _ => Err(error),
                }
            }
            result => result,
        }
    }

    fn unusable(&self, problem: &str) -> StoreError {
        StoreError::Unusable(format!("annotation {} {problem}", self.key))
    }

    fn malformed(&self, error: serde_json::Error) -> StoreError {
        self.unusable(&format!("is malformed: {error}"))
    }
}

impl<T: Serialize + DeserializeOwned> AnnotationStore<T> {
    /// The record in `object`, if it has one. Makes no request.
    pub fn read(&self, object: &ObjectMeta) -> Result<Option<T>, StoreError> {
        let Some(text) = self.text(object) else { return Ok(None) };
        let stored: Envelope<Value> = serde_json::from_str(text).map_err(|e| self.malformed(e))?;
        let (found, expected) = (stored.version, self.version);
        let record = match self.migrate {
            _ if found == expected => serde_json::from_value(stored.value),
            Some(migrate) if found < expected => migrate(found, stored.value),
            _ => {
                let problem = format!("has version {found}, and version {expected} is expected");
                return Err(self.unusable(&problem));
            }
        };
        record.map(Some).map_err(|error| self.malformed(error))
    }

    /// Stores `record`, if `object` is still current. Returns the new metadata.
    pub async fn write<K>(
        &self,
        api: &Api<K>,
        object: &ObjectMeta,
        record: &T,
    ) -> Result<ObjectMeta, StoreError>
    where
        K: Resource + Clone + DeserializeOwned + Debug,
    {
        self.swap_and_confirm(api, object, Some(&self.encode(record)?)).await
    }

    /// Stores what `change` makes of the record, and starts over from a live read after a conflict.
    ///
    /// It never touches another object of the same name. If a reply is lost and someone else writes
    /// before the record is read back, `change` is called on its own result, so make it idempotent.
    pub async fn update<K>(
        &self,
        api: &Api<K>,
        object: &ObjectMeta,
        mut change: impl FnMut(Option<T>) -> T,
    ) -> Result<T, StoreError>
    where
        K: Resource + Clone + DeserializeOwned + Debug,
    {
        let mut object = Cow::Borrowed(object);
        for _ in 0..CONFLICTS {
            let record = change(self.read(&object)?);
            match self.write(api, &object, &record).await {
                Ok(_) => return Ok(record),
                Err(StoreError::Conflict) => object = Cow::Owned(read_live(api, &object).await?),
                Err(error) => return Err(error),
            }
        }
        Err(StoreError::Conflict)
    }

    /// Puts `record` into the metadata of an object that is about to be created.
    pub fn attach(&self, object: &mut ObjectMeta, record: &T) -> Result<(), StoreError> {
        let text = self.encode(record)?;
        object.annotations.get_or_insert_default().insert(self.key.to_string(), text);
        Ok(())
    }

    /// The text of the annotation, with a new nonce.
    pub(crate) fn encode(&self, value: &T) -> Result<String, StoreError> {
        let envelope = Envelope { version: self.version, write: crate::runtime::nonce(), value };
        serde_json::to_string(&envelope).map_err(|error| self.malformed(error))
    }
}

fn identity(object: &ObjectMeta) -> Result<(&str, &str), StoreError> {
    let missing = || StoreError::Unusable("the object has no name or no resourceVersion".into());
    object.name.as_deref().zip(object.resource_version.as_deref()).ok_or_else(missing)
}

async fn read_live<K: Object>(api: &Api<K>, of: &ObjectMeta) -> Result<ObjectMeta, StoreError> {
    let live = request(api.get_metadata(identity(of)?.0)).await?.metadata;
    if live.uid == of.uid { Ok(live) } else { Err(StoreError::Gone) }
}

async fn request<V>(call: impl Future<Output = kube::Result<V>>) -> Result<V, StoreError> {
    match tokio::time::timeout(API_TIMEOUT, call).await {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(kube::Error::Api(status))) if status.code == 409 => Err(StoreError::Conflict),
        Ok(Err(kube::Error::Api(status))) if status.code == 404 => Err(StoreError::Gone),
        Ok(Err(error)) => Err(StoreError::Api(error)),
        Err(_) => Err(StoreError::TimedOut),
    }
}

crate::runtime::debug_fields!(AnnotationStore<T>, |it| { key: it.key, version: it.version });
