//! What every database must pass.
