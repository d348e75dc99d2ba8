//! The guard in the kernel.
