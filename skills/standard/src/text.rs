//! Reading text in bounded memory.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use skillcell_sdk::prelude::*;

/// What one read from the host can carry.
pub(crate) const CHUNK_BYTES: usize = 64 << 10;

/// `bytes` as UTF-8, from `encoding` or from what a byte order mark says.
pub(crate) fn decode<R: Read>(bytes: R, encoding: Option<&str>) -> Result<impl BufRead + use<R>> {
    let find = |label: &str| {
        encoding_rs::Encoding::for_label(label.as_bytes())
            .ok_or_else(|| Error::invalid_input(format_args!("`{label}` is not an encoding")))
    };
    let mut builder = DecodeReaderBytesBuilder::new();
    builder.encoding(encoding.map(find).transpose()?).bom_override(true).strip_bom(true).utf8_passthru(true);
    Ok(BufReader::with_capacity(CHUNK_BYTES, builder.build_with_buffer(bytes, vec![0; CHUNK_BYTES])?))
}

pub(crate) fn not_utf8(line: u64) -> Error {
    Error::failed(format_args!(
        "line {line} is not UTF-8 text; if the file is text, pass its `encoding`, such as windows-1252 or gb18030"
    ))
}

/// Drops a character that a cut has left unfinished.
pub(crate) fn whole_characters(bytes: &[u8]) -> &[u8] {
    let last_start = (bytes.len().saturating_sub(3)..bytes.len()).rev().find(|&index| bytes[index] >= 0xC0);
    let unfinished =
        |start: &usize| std::str::from_utf8(&bytes[*start..]).is_err_and(|error| error.error_len().is_none());
    &bytes[..last_start.filter(unfinished).unwrap_or(bytes.len())]
}
