//! What has happened in a random run that fails, line by line.

use std::cell::Cell;

use super::world::World;

thread_local!(static TELLS: Cell<bool> = const { Cell::new(false) });

/// Has every later world of this test print its story.
pub fn begin() {
    TELLS.set(true);
}

impl World {
    pub fn tell(&self, line: impl FnOnce() -> String) {
        if TELLS.get() {
            println!("{} {}", self.now.strftime("%T%.3f"), line());
        }
    }
}
