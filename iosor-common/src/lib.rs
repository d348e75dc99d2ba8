//! What the XDP guard's kernel program and the gateway share: map layouts, packet parsing and
//! the verdict.
//!
//! Nothing here touches the kernel or a clock, so the same code runs in the program and in tests.
//! Functions on the packet path are `inline(always)`, because the verifier allows a program one
//! small stack for all of its calls.

#![no_std]
#![cfg_attr(target_arch = "bpf", feature(core_intrinsics))]
#![cfg_attr(target_arch = "bpf", expect(internal_features, reason = "the only atomic add there"))]

mod address;
mod bucket;
mod layout;
mod packet;
mod reason;
mod verdict;
mod word;

pub use address::Address;
pub use bucket::{Bucket, Rate};
pub use layout::*;
pub use packet::{Frame, Segment};
pub use reason::Reason;
pub use verdict::{Host, Socket, decide};
pub use word::SharedWord;
