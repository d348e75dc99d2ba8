//! A message's first word, and the words that mean the same for every tenant.
