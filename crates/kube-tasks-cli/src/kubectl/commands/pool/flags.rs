//! The flags that make `run` work on many targets.

use std::hash::{BuildHasher, RandomState};

use clap::Args;
use kube_tasks::spec::Pool;
use kube_tasks_core::pool::Terms;

use crate::kubectl::failure::{Failure, Result};
use crate::kubectl::flags::Globals;

/// Leaves room for the random part of a name.
const STEM: usize = 50;

#[derive(Args)]
#[command(next_help_heading = "Many targets")]
pub struct PoolFlags {
    /// Work in every namespace that has the target; -n a,b names some
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// With -A on a terminal, do not ask before the tasks are created
    #[arg(short, long)]
    pub yes: bool,
    /// Targets at once [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_targets: Option<u32>,
    /// Start no more targets once this many have failed; 0 never stops [default: 1]
    #[arg(long, value_name = "N")]
    stop_after_failed_targets: Option<u32>,
    /// The pool that the tasks join [default: a new one]
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// Start only when the pool's tasks of all lower waves have succeeded [default: 0]
    #[arg(long, value_name = "N", requires = "pool", allow_negative_numbers = true)]
    wave: Option<i32>,
}

impl PoolFlags {
    pub fn want_pool(&self, globals: &Globals) -> bool {
        self.all_namespaces
            || globals.namespaces.len() > 1
            || self.max_targets.or(self.stop_after_failed_targets).is_some()
            || self.pool.is_some()
    }

    /// A new pool's name begins like `stem`, which is a task's.
    pub fn pool(&self, stem: &str) -> Result<Pool> {
        let mut pool = Pool::default();
        pool.name = self.pool.clone().unwrap_or_else(|| new_name(stem));
        pool.max_running = self.max_targets;
        pool.stop_after_failures = self.stop_after_failed_targets;
        pool.wave = self.wave;
        pool.name = Terms::new(&pool).map_err(|invalid| Failure::new(invalid.to_string()))?.name;
        Ok(pool)
    }
}

fn new_name(stem: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let stem: String = stem.chars().take(STEM).map(plain).collect();
    let random = RandomState::new().hash_one(()) >> 32;
    format!("{}-{random:08x}", stem.trim_end_matches('-')).trim_start_matches('-').to_owned()
}
