//! Splits a script into statements, as the `mysql` client does.

use crate::lexer::{line_comment_length, quoted_length};

/// The statements of a mysqldump file or SQL script, without their delimiters and leading comments.
pub fn split_script(script: &str) -> Vec<&str> {
    let script = script.trim_start_matches('\u{feff}');
    let mut statements = Vec::new();
    let mut delimiter = ";".as_bytes();
    let mut start = None;
    let mut at = 0;
    while let Some(rest @ [first, ..]) = script.as_bytes().get(at..) {
        at += if rest.starts_with(delimiter) {
            statements.extend(start.take().and_then(|start| script.get(start..at)).map(str::trim_end));
            delimiter.len()
        } else if let Some(length) = blank_length(rest) {
            length
        } else if let Some((new, length)) = start.is_none().then(|| delimiter_command(rest)).flatten() {
            delimiter = new;
            length
        } else {
            start.get_or_insert(at);
            match first {
                b'\'' | b'"' | b'`' => quoted_length(rest, *first != b'`').unwrap_or(rest.len()),
                _ => 1,
            }
        };
    }
    statements.extend(start.and_then(|start| script.get(start..)).map(str::trim_end));
    statements
}

/// The length of the space or comment that `sql` starts with. A versioned comment is code.
fn blank_length(sql: &[u8]) -> Option<usize> {
    match sql {
        [space, ..] if space.is_ascii_whitespace() => Some(1),
        [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..] => None,
        [b'/', b'*', body @ ..] => {
            Some(body.windows(2).position(|pair| pair == b"*/").map_or(sql.len(), |at| at + 4))
        }
        _ => line_comment_length(sql),
    }
}

/// The argument and the length of the `DELIMITER` line that `sql` starts with.
fn delimiter_command(sql: &[u8]) -> Option<(&[u8], usize)> {
    let (command, rest) = sql.split_at_checked("DELIMITER".len())?;
    if !command.eq_ignore_ascii_case(b"DELIMITER") || !rest.first()?.is_ascii_whitespace() {
        return None;
    }
    let line = rest.split(|&byte| byte == b'\n').next()?;
    let delimiter = match line.split(u8::is_ascii_whitespace).find(|word| !word.is_empty())? {
        [open @ (b'\'' | b'"' | b'`'), inner @ .., close] if open == close && !inner.is_empty() => inner,
        word => word,
    };
    Some((delimiter, command.len() + line.len()))
}
