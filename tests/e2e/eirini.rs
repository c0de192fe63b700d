//! The Eirini example, and the courier beneath it, against a stand-in Cloud Controller.

mod config;
mod crashes;
mod faults;
mod library;
mod real_node;
mod receiver;
mod scene;
mod task;
mod wire;
