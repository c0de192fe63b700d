//! What is shown to the user.

pub mod change_log;
pub mod eta;
pub mod panel;
pub mod terminal;
