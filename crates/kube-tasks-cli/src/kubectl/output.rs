//! What is shown to the user.

pub mod change_log;
pub mod eta;
pub mod hints;
pub mod panel;
pub mod pool_panel;
pub mod printer;
pub mod screen;
pub mod shards;
pub mod tail;
pub mod terminal;
pub mod transcript;
