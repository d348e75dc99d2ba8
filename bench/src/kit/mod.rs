//! What the suites share: load generators, CPU accounting, rounds and tables.
