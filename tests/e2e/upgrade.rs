//! Today's operators carry on from what a release has stored.

mod carrying_on;
mod old_crds;
mod program;
mod recorder;
mod recording;
mod since_0_2_0;
mod since_0_3_0;
