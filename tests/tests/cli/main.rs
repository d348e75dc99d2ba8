//! Setting up and trying a gateway from the command line.

mod check;
mod drill;
mod examples;
mod import;
mod init;

use std::path::Path;
use std::process::{Command, Output};

use iosor_tests::binary;

/// The binary, in a folder that holds its settings.
fn iosor(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(binary());
    command.current_dir(folder).args(arguments).args(["--config", "iosor.toml"]);
    command
}

/// All that a command printed, which must have exited with `code`.
#[track_caller]
fn printed(output: Output, code: i32) -> String {
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{text}");
    text
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
