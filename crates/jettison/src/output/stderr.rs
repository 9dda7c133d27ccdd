//! Messages on standard error, for commands whose standard output is a file.

use std::io::{self, Write};

use super::sanitize_text;

/// Ignores write errors, because a closed standard error must not end the command.
pub fn print_status(message: &str) {
    let _ = writeln!(io::stderr(), "{}", sanitize_text(message));
}
