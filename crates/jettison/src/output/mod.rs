//! Everything that commands write: results on standard output, errors and logs on standard error.

mod agent;
mod duration;
pub mod failure;
mod format;
pub mod html;
mod layout;
pub mod logging;
mod sanitize;
mod stderr;
mod stdout;

pub use self::agent::AgentOutput;
pub use self::duration::format_duration;
pub use self::format::{OutputFlag, OutputFormat};
pub use self::layout::{build_header_row, format_count, format_table, wrap_paragraph};
pub use self::sanitize::{sanitize_line, sanitize_text};
pub use self::stderr::print_status;
pub use self::stdout::{check_stdout_write, print_bytes, print_text};
