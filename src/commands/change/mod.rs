//! The commands that edit the sources.

mod draft;
mod edits;
mod overrides;
mod promote;
mod rings;
mod rollback;
mod sequence;
mod soak;
mod wanted;

pub use promote::{Masked, Promoted, Promotion, PromotionPlan, promote};
pub use rollback::{RolledBack, rollback};
pub use sequence::{Reviewed, SourceChange, Stored};
pub use soak::Soak;
