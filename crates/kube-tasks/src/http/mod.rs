//! An HTTP client for pods.
