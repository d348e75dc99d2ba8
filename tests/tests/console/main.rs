//! The console in headless Chromium, and the calls behind it.

mod browser;
mod messages;
mod operating;
mod search;
