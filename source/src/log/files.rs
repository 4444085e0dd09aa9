//! Binlog files on disk. Reading them blocks: only commands do it, and a thread for it would cost another copy.

use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use canal_binlog::{HEADER_LEN, Header, Kind, MAGIC};
use canal_protocol::Position;

use super::{Events, Input};
use crate::{Error, Result};

const READ_SIZE: usize = 256 << 10;
/// A buffer has this much more room, for the part of an event that the last one ended with.
const MAX_CARRIED: usize = 32 << 10;
const MAX_SPENT: usize = 16;

/// Files in the order that they are read, each with the name that positions call it by.
pub(crate) struct FileSet(Vec<(Arc<str>, PathBuf)>);

impl FileSet {
    pub(crate) fn new(paths: &[PathBuf]) -> Result<Self> {
        let mut files: Vec<(Arc<str>, _)> = Vec::new();
        for path in paths {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if files.iter().any(|(known, _)| **known == *name) {
                return Err(unreadable(path, "an earlier file has the same name; replay them separately"));
            }
            files.push((name.into(), path.clone()));
        }
        Ok(Self(files))
    }

    pub(crate) fn starts(&self) -> Vec<Position> {
        self.0.iter().map(|(name, _)| Position::new(name.clone(), Position::FIRST_OFFSET)).collect()
    }
}

fn unreadable(path: &Path, cause: impl Display) -> Error {
    Error::definite(format_args!("cannot read {}: {cause}", path.display()))
}

pub(crate) struct Files {
    set: Arc<FileSet>,
    index: usize,
    file: Option<File>,
    /// Whole events, of which those before `next` are used up.
    block: Bytes,
    next: usize,
    pending: BytesMut,
    /// Its buffer has grown for a long event.
    has_grown: bool,
    /// Earlier buffers, which are used again once their rows are dropped. New memory would cost page faults.
    spent: Vec<BytesMut>,
    progress: u64,
    /// Where the reader wants to begin, until it has passed the first file.
    start: u64,
}

impl Files {
    pub(crate) fn open(set: Arc<FileSet>, from: &Position) -> Result<Events> {
        let index = set.0.iter().position(|(name, _)| *name == from.file).unwrap_or(set.0.len());
        let (block, pending) = (Bytes::new(), BytesMut::new());
        let files = Self {
            set,
            index,
            file: None,
            block,
            next: 0,
            pending,
            has_grown: false,
            spent: Vec::new(),
            progress: 0,
            start: from.offset,
        };
        Ok(Events::new(Input::Files(files), from.clone(), 0))
    }

    pub(super) fn progress(&self) -> u64 {
        self.progress
    }

    pub(super) fn next_event(&mut self) -> Option<(&Bytes, &[u8])> {
        let rest = &self.block[self.next..];
        let len = Header::parse(rest).ok()?.length as usize;
        self.next += len;
        Some((&self.block, &rest[..len]))
    }

    /// Reads at least one more whole event, and sets `position` when it begins a file.
    pub(super) fn fill(&mut self, position: &mut Position) -> Result<bool> {
        (self.block, self.next) = (Bytes::new(), 0);
        let set = self.set.clone();
        while let Some((name, path)) = set.0.get(self.index) {
            if self.file.is_none() {
                *position = Position::new(name.clone(), Position::FIRST_OFFSET);
                self.begin_file(path)?;
            }
            // The first event gives the format. After it, the reader goes straight to its start.
            if (Position::FIRST_OFFSET + 1..self.start).contains(&position.offset)
                && let Some(file) = &mut self.file
            {
                file.seek(SeekFrom::Start(self.start)).map_err(|error| unreadable(path, error))?;
                self.pending.clear();
                position.offset = self.start;
            }
            let mut whole = 0;
            while let Ok(header) = Header::parse(&self.pending[whole..])
                && whole + header.length as usize <= self.pending.len()
            {
                whole += header.length as usize;
                if position.offset < self.start {
                    break;
                }
            }
            if whole > 0 {
                self.block = self.pending.split_to(whole).freeze();
                return Ok(true);
            }
            if self.pending.len() >= HEADER_LEN {
                Header::parse(&self.pending).map_err(|cause| Error::damaged(position, cause))?;
            }
            if !self.read(path)? {
                if !self.pending.is_empty() {
                    return Err(Error::damaged(position, "the file ends in the middle of an event"));
                }
                (self.file, self.index, self.start) = (None, self.index + 1, 0);
            }
        }
        Ok(false)
    }

    fn begin_file(&mut self, path: &Path) -> Result<()> {
        self.file = Some(File::open(path).map_err(|error| unreadable(path, error))?);
        while self.pending.len() < MAGIC.len() + HEADER_LEN && self.read(path)? {}
        let first = self.pending.strip_prefix(&MAGIC).and_then(|events| Header::parse(events).ok());
        if first.is_none_or(|header| header.kind() != Kind::FormatDescription) {
            return Err(unreadable(path, "it is not a binlog file, or it is encrypted"));
        }
        self.pending.advance(MAGIC.len());
        Ok(())
    }

    fn make_room(&mut self) {
        const SIZE: usize = READ_SIZE + MAX_CARRIED;
        if self.pending.len() > MAX_CARRIED {
            self.has_grown = true;
            return;
        }
        let free = self.spent.iter_mut().position(|buffer| buffer.try_reclaim(SIZE));
        let mut next =
            free.map_or_else(|| BytesMut::with_capacity(SIZE), |free| self.spent.swap_remove(free));
        next.extend_from_slice(&self.pending);
        let mut last = std::mem::replace(&mut self.pending, next);
        if !std::mem::take(&mut self.has_grown) && last.capacity() > 0 && self.spent.len() < MAX_SPENT {
            last.clear();
            self.spent.push(last);
        }
    }

    fn read(&mut self, path: &Path) -> Result<bool> {
        self.make_room();
        let Some(file) = &mut self.file else { return Ok(false) };
        let len = self.pending.len();
        self.pending.resize(len + READ_SIZE, 0);
        let read = file.read(&mut self.pending[len..]).map_err(|error| unreadable(path, error))?;
        self.pending.truncate(len + read);
        self.progress += read as u64;
        Ok(read > 0)
    }
}
