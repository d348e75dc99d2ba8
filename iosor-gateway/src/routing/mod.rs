//! Which tenant and class a recipient has, answered from memory.
