//! Shards within a target, pools across targets, and work that takes long.

mod long_work;
mod pools;
mod shards;
