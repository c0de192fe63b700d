/// Why a controller of this library stopped. Trouble with the API server or with one object never
/// stops it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ControllerError {
    /// Two commands were registered under one name.
    #[error("the command {name:?} is registered twice")]
    #[non_exhaustive]
    DuplicateCommand {
        /// That name.
        name: String,
    },
    /// A controller of runs was started by itself.
    #[error("a controller of runs has to be given to TaskSync::new")]
    RunsWithoutOwner,
    /// [`Environment::namespaces`](crate::Environment::namespaces) was given none, or an empty name.
    #[error("the list of namespaces is empty, or has an empty name; to watch all, give no list")]
    EmptyNamespaces,
    /// No drain would be noticed, so each would be held for ever.
    #[error("the list of drain signs is empty, or has an empty key")]
    EmptyDrainSigns,
    /// A part of the engine died. All progress is stored, so a restart carries on.
    #[error("the engine failed: {cause}")]
    #[non_exhaustive]
    Crashed {
        /// What is known of it, for people.
        cause: String,
    },
}

impl ControllerError {
    pub(crate) fn crashed(cause: impl ToString) -> Self {
        Self::Crashed { cause: cause.to_string() }
    }
}
