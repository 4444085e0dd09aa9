//! The ends of transactions that lie inside one parcel.
//!
//! Small transactions would fill a window with boundaries, of which few ever become a cursor. So they stay the marks
//! that they were read as, and one is made a boundary only when it is needed.

use std::collections::VecDeque;

use canal_model::{Checkpoint, Mark};

use super::boundary::Boundary;

/// Marks within a parcel whose messages are its changes. None of them follows filler, and the parcel has one more,
/// which is a boundary.
#[derive(Default)]
pub(crate) struct InnerMarks {
    /// How many changes of their batch come before the parcel.
    pub(crate) earlier_changes: usize,
    pub(crate) marks: VecDeque<Mark>,
}

impl InnerMarks {
    pub(crate) fn checkpoints_mut(&mut self) -> impl Iterator<Item = &mut Checkpoint> {
        self.marks.iter_mut().map(|mark| &mut mark.checkpoint)
    }
}

/// Where in the window a parcel lies.
#[derive(Clone, Copy)]
struct Place {
    source: usize,
    first_message: u64,
    earlier_changes: usize,
}

impl Place {
    /// How many of the window's messages come before `mark`.
    fn of(self, mark: &Mark) -> u64 {
        self.first_message + (mark.after - self.earlier_changes) as u64
    }

    fn boundary(self, mark: Mark) -> Boundary {
        let at = self.of(&mark);
        Boundary::exact(self.source, at, at, Some(mark.checkpoint))
    }
}

/// The inner marks of a window's parcels, oldest first.
#[derive(Default)]
pub(super) struct MarkQueue {
    parcels: VecDeque<(Place, VecDeque<Mark>)>,
    size: usize,
}

impl MarkQueue {
    /// The memory that they hold.
    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(super) fn push(
        &mut self,
        source: usize,
        first_message: u64,
        InnerMarks { earlier_changes, marks }: InnerMarks,
    ) {
        if !marks.is_empty() {
            self.size += marks.capacity() * size_of::<Mark>();
            self.parcels.push_back((Place { source, first_message, earlier_changes }, marks));
        }
    }

    /// Removes the marks of the oldest parcel that lie among the first `confirmed` messages, and gives the last of them.
    pub(super) fn pass(&mut self, confirmed: u64) -> Option<Boundary> {
        let (place, marks) = self.parcels.front_mut()?;
        let count = marks.partition_point(|mark| place.of(mark) <= confirmed);
        let boundary = place.boundary(marks.drain(..count).next_back()?);
        if let Some((_, marks)) = self.parcels.pop_front_if(|(_, marks)| marks.is_empty()) {
            self.size -= marks.capacity() * size_of::<Mark>();
        }
        Some(boundary)
    }

    pub(super) fn into_boundaries(self) -> impl Iterator<Item = Boundary> {
        let boundaries =
            |(place, marks): (Place, VecDeque<_>)| marks.into_iter().map(move |it| place.boundary(it));
        self.parcels.into_iter().flat_map(boundaries)
    }
}
