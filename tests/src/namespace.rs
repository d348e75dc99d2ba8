//! Network namespaces of our own, joined by a veth and with no route out.
