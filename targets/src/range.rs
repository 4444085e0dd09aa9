//! A table is read in ranges of the integer that its key begins with. No I/O.

/// The default is all.
#[derive(Clone, Copy, Default)]
pub(crate) struct Range {
    pub(crate) after: Option<i128>,
    pub(crate) until: Option<i128>,
}

impl Range {
    /// Ends it `width` values past the least of `span`, which its rows have. The last range stays open, for rows
    /// of the target beyond the source's.
    pub(crate) fn narrow(&mut self, span: Option<(i128, i128)>, width: f64) {
        self.until =
            span.and_then(|(least, greatest)| Some(least + width as i128).filter(|it| *it < greatest));
    }

    /// All that is behind it.
    pub(crate) fn next(self) -> Option<Self> {
        Some(Self { after: Some(self.until?), until: None })
    }

    /// The next width, if the last range should have been larger by `factor`.
    pub(crate) fn rescaled(width: f64, factor: f64) -> f64 {
        (width * factor.min(16.0)).min(1e20)
    }

    /// As SQL.
    pub(crate) fn test(self, quoted: &str) -> String {
        let after = self.after.map(|after| format!(" AND {quoted} > {after}"));
        let until = self.until.map(|until| format!(" AND {quoted} <= {until}"));
        format!("TRUE{}{}", after.unwrap_or_default(), until.unwrap_or_default())
    }

    pub(crate) fn has(self, number: i128) -> bool {
        self.after.is_none_or(|after| number > after) && self.until.is_none_or(|until| number <= until)
    }
}
