//! Carries messages and events to tenants, and forwarded requests to applications.
