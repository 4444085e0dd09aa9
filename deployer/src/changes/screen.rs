//! Standard output, and a progress bar that keeps out of its way.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

#[derive(Clone)]
pub(super) struct Screen {
    /// It is drawn only on a terminal.
    bar: ProgressBar,
    is_shared: bool,
}

impl Screen {
    pub(super) fn new() -> Self {
        let bar = ProgressBar::new_spinner().with_message("Finding the start, and the tables' definitions");
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Self { bar: bar.with_finish(ProgressFinish::AndClear), is_shared: io::stdout().is_terminal() }
    }

    pub(super) fn show(&self, done: u64, size: u64) {
        if self.bar.is_hidden() {
            return;
        }
        if self.bar.length() != Some(size) {
            let style = ProgressStyle::with_template("{wide_bar} {percent}% {eta}");
            self.bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
            self.bar.set_length(size);
            self.bar.reset();
        }
        self.bar.set_position(done);
    }

    pub(super) fn clear(&self) {
        self.bar.finish_and_clear();
    }
}

impl Write for Screen {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let write = || io::stdout().write_all(bytes).and_then(|()| io::stdout().flush());
        if self.is_shared { self.bar.suspend(write) } else { write() }.map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
