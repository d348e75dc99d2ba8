//! Accepts connections and serves HTTP on them, within limits and deadlines.
