//! The XDP guard: its verdicts in and out of the kernel, and the real binary on a private veth.

mod agreement;
mod capacity;
mod floods;
mod frames;
mod lifecycle;
mod limits;
mod model;
mod rig;
mod site;
mod verdicts;
