//! A loopback stand-in for a tenant or application that iosor delivers to.
