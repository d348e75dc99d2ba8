//! What each SMS provider sends, how it is verified and what it wants back.
