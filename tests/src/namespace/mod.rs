//! Private network namespaces.
