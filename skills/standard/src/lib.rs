//! The standard skills: a module for each, whose doc comments become its schema's descriptions.

#![allow(
    missing_docs,
    reason = "a doc comment here is sent to models, so only those that help one are written"
)]

pub mod csv_summary;
pub mod date_format;
pub mod http_get;
pub mod json_query;
pub mod list_files;
pub mod read_file;
pub mod read_file_stats;
pub mod regex_match;
pub mod search_files;
mod text;
mod workspace;
pub mod write_file;
