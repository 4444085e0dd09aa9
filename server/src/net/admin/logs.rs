//! Lists and reads log files, and nothing outside their folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::check_destination;

const MAX_TAIL_BYTES: usize = 4 << 20;
const MAX_NAMES: usize = 10_000;

/// The names of the files in the subfolder `folder` of `root`, separated by commas.
pub(super) fn list(root: &Path, folder: &str) -> io::Result<String> {
    let entries = match inside(root, folder, "").and_then(fs::read_dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(String::new()),
        entries => entries?,
    };
    let files = entries.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
    let mut names: Vec<_> =
        files.filter_map(|file| file.file_name().into_string().ok()).take(MAX_NAMES).collect();
    names.sort();
    Ok(names.join(","))
}

/// The last `lines` lines of `root/folder/file`, or as much of their end as the limit allows.
pub(super) fn tail(root: &Path, folder: &str, file: &str, lines: usize) -> io::Result<String> {
    let path = inside(root, folder, file)?;
    // Opening a named pipe would block.
    if !path.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MAX_TAIL_BYTES as u64)))?;
    file.take(MAX_TAIL_BYTES as u64).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let len: usize = text.split_inclusive('\n').rev().take(lines).map(str::len).sum();
    // Replacement characters may have made the text longer than its bytes.
    Ok(text[text.ceil_char_boundary(text.len() - len.min(MAX_TAIL_BYTES))..].to_owned())
}

fn inside(root: &Path, folder: &str, file: &str) -> io::Result<PathBuf> {
    check_destination(folder).map_err(io::Error::other)?;
    if file.starts_with('.') || file.contains(['/', '\\']) {
        return Err(io::Error::other("a log's name has no slash or leading dot"));
    }
    let root = root.canonicalize()?;
    let path = root.join(folder).join(file).canonicalize()?;
    path.starts_with(&root).then_some(path).ok_or_else(|| io::Error::other("it links out of the log folder"))
}
