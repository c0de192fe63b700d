use async_trait::async_trait;
use kube::api::{DynamicObject, ObjectMeta};
use kube::{Api, Client};

use super::AnnotationStore;
use crate::{Error, Result, annotations};

/// Keeps each task's ledger, as opaque bytes of at most 128 KiB.
///
/// The default, [`AnnotationLedger`], suits almost everyone. Another store must read its own
/// writes, and must let only one of two saves from the same version succeed. It has to remove a
/// ledger itself when its task is deleted, for instance through an owner reference.
///
/// ```
/// use k8s_openapi::{ByteString, api::core::v1::ConfigMap};
/// use kube::{Api, ResourceExt};
/// use kube_tasks::store::{Saved, LedgerStore, StoredLedger, TaskObject};
/// use kube_tasks::{Result, async_trait};
///
/// struct InConfigMaps;
///
/// fn place(task: &TaskObject<'_>) -> (Api<ConfigMap>, String) {
///     (Api::namespaced(task.client().clone(), task.namespace()), format!("ledger-{}", task.uid()))
/// }
///
/// #[async_trait]
/// impl LedgerStore for InConfigMaps {
///     async fn load(&self, task: &TaskObject<'_>) -> Result<Option<StoredLedger>> {
///         let (api, name) = place(task);
///         Ok(api.get_opt(&name).await?.and_then(|map| {
///             let version = map.resource_version()?;
///             Some(StoredLedger::new(map.binary_data?.remove("ledger")?.0, version))
///         }))
///     }
///
///     async fn save(&self, task: &TaskObject<'_>, ledger: &[u8], over: Option<&str>) -> Result<Saved> {
///         let (api, name) = place(task);
///         let mut map = ConfigMap::default();
///         map.metadata.name = Some(name.clone());
///         map.metadata.resource_version = over.map(str::to_owned);
///         map.binary_data = Some([("ledger".to_owned(), ByteString(ledger.to_vec()))].into());
///         let stored = match over {
///             None => api.create(&Default::default(), &map).await?,
///             Some(_) => api.replace(&name, &Default::default(), &map).await?,
///         };
///         Ok(Saved::new(stored.resource_version().unwrap_or_default()))
///     }
/// }
/// ```
///
/// `kubectl task` and the testkit's checker read only the default store. With another, the plugin
/// shows only the status, and `resolve`, `approve` and `retry` do not work.
#[async_trait]
#[doc(alias = "StatusStore")]
pub trait LedgerStore: Send + Sync + 'static {
    /// The task's ledger, if it has one.
    async fn load(&self, task: &TaskObject<'_>) -> Result<Option<StoredLedger>>;

    /// Stores `ledger` if the stored one still has the version `over`, or is absent for `None`.
    ///
    /// After any error the engine loads the ledger to see what happened. Return
    /// [`Error::unknown`] if the write might yet be applied.
    async fn save(&self, task: &TaskObject<'_>, ledger: &[u8], over: Option<&str>)
    -> Result<Saved>;
}

/// The task whose ledger is wanted.
#[derive(Clone, Copy)]
pub struct TaskObject<'a> {
    pub(crate) client: &'a Client,
    pub(crate) api: &'a Api<DynamicObject>,
    pub(crate) metadata: &'a ObjectMeta,
    /// To store with the ledger, if that goes to the task.
    pub(crate) history: Option<&'a str>,
}

impl TaskObject<'_> {
    /// The controller's client.
    pub fn client(&self) -> &Client {
        self.client
    }

    /// The task's metadata, no older than the engine's last write to it.
    pub fn metadata(&self) -> &ObjectMeta {
        self.metadata
    }

    /// The task's namespace.
    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    /// The task's UID.
    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }
}

crate::runtime::debug_fields!(TaskObject<'a>, |it| { uid: it.uid() });

/// What [`LedgerStore::load`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredLedger {
    pub(crate) bytes: Vec<u8>,
    pub(crate) version: String,
}

impl StoredLedger {
    /// `version` must change with every save.
    pub fn new(bytes: Vec<u8>, version: impl Into<String>) -> Self {
        Self { bytes, version: version.into() }
    }

    /// The ledger.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// What the next save has to go over.
    pub fn version(&self) -> &str {
        &self.version
    }
}

/// The receipt of [`LedgerStore::save`].
#[derive(Clone, Debug)]
pub struct Saved {
    pub(crate) version: String,
    /// The task's new metadata, if the save went to the task itself.
    pub(crate) task: Option<Box<ObjectMeta>>,
}

impl Saved {
    /// The ledger now has this version.
    pub fn new(version: impl Into<String>) -> Self {
        Self { version: version.into(), task: None }
    }
}

/// The default [`LedgerStore`]: the annotation [`LEDGER`](annotations::LEDGER) of the task itself.
/// It works with any CRD, and the ledger goes when the task does.
///
/// A store of your own can wrap it, to encrypt or to copy the ledger. What it saves must be text,
/// and the wrapper must return the very [`Saved`] that it gets.
///
/// ```
/// use kube_tasks::store::{AnnotationLedger, LedgerStore, Saved, StoredLedger, TaskObject};
/// use kube_tasks::Result;
///
/// #[derive(Default)]
/// struct Audited(AnnotationLedger);
///
/// #[kube_tasks::async_trait]
/// impl LedgerStore for Audited {
///     async fn load(&self, task: &TaskObject<'_>) -> Result<Option<StoredLedger>> {
///         let found = self.0.load(task).await?;
///         Ok(found.inspect(|it| println!("{} bytes at {}", it.bytes().len(), it.version())))
///     }
///
///     async fn save(&self, task: &TaskObject<'_>, ledger: &[u8], over: Option<&str>) -> Result<Saved> {
///         println!("{}", String::from_utf8_lossy(ledger));
///         self.0.save(task, ledger, over).await
///     }
/// }
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AnnotationLedger;

/// The ledger carries its own version and writer, so it is stored without an envelope.
const LEDGER: AnnotationStore<()> = AnnotationStore::new(annotations::LEDGER);

fn version(task: &ObjectMeta) -> String {
    task.resource_version.clone().unwrap_or_default()
}

#[async_trait]
impl LedgerStore for AnnotationLedger {
    async fn load(&self, task: &TaskObject<'_>) -> Result<Option<StoredLedger>> {
        let text = LEDGER.text(task.metadata);
        Ok(text.map(|text| StoredLedger::new(text.into(), version(task.metadata))))
    }

    // The task's own resourceVersion is the stricter condition: it also moves when a person
    // pauses or cancels the task.
    async fn save(&self, task: &TaskObject<'_>, ledger: &[u8], _: Option<&str>) -> Result<Saved> {
        let text = str::from_utf8(ledger).map_err(Error::terminal)?;
        let history = task.history.map(|text| (kube_tasks_core::well_known::HISTORY, text));
        let stored = LEDGER.swap(task.api, task.metadata, Some(text), history).await?;
        Ok(Saved { version: version(&stored), task: Some(Box::new(stored)) })
    }
}
