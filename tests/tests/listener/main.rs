//! The listener, on real sockets: alone with a small handler, and inside the real binary.

mod deadlines;
mod fixture;
mod gateway;
mod limits;
mod proxies;
mod shutdown;
mod tls;
