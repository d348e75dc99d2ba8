//! The XDP guard: its verdicts in and out of the kernel, and the real binary on a private veth.

mod agreement;
mod capacity;
mod frames;
mod model;
mod rig;
mod verdicts;
