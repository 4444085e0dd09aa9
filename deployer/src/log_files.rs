//! Copies the log to files, which the admin port reads.

use std::fmt::{self, Write as _};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write as _};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use canal_server::check_destination;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Event, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::fmt::FormatFields;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

const MAX_FILE_BYTES: u64 = 10 << 20;
const OLD_FILES: u32 = 3;
const SERVER: &str = "canal";

/// Appends every line to `canal/canal.log`, and those of an instance also to `NAME/NAME.log`.
///
/// A file is opened for each line, so an idle instance holds no descriptor and a deleted file comes back.
#[derive(Clone, Default)]
pub(crate) struct LogFiles(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    dir: Option<PathBuf>,
    has_complained: bool,
}

/// What a span adds to the lines inside it.
struct Scope {
    fields: String,
    destination: Option<String>,
}

impl LogFiles {
    /// Writes to `log_dir` from now on.
    pub(crate) fn open(&self, log_dir: &Path) {
        *self.state() = State { dir: Some(log_dir.to_owned()), has_complained: false };
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for LogFiles {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut scope = Scope { fields: text_of(attributes), destination: None };
        attributes.record(&mut scope);
        if let Some(span) = context.span(id) {
            span.extensions_mut().replace(scope);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut line = format!("{:.3} {:>5} ", jiff::Timestamp::now(), event.metadata().level());
        let mut destination = None;
        for span in context.event_scope(event).into_iter().flat_map(|spans| spans.from_root()) {
            if let Some(scope) = span.extensions().get::<Scope>() {
                let _ = write!(line, "{}{{{}}}: ", span.name(), scope.fields);
                destination = scope.destination.clone().or(destination);
            }
        }
        line += &text_of(event);
        line.push('\n');

        let mut state = self.state();
        let State { dir: Some(dir), has_complained } = &mut *state else { return };
        for name in [SERVER].into_iter().chain(destination.as_deref().filter(|name| *name != SERVER)) {
            if let Err(error) = append(&dir.join(name), name, &line)
                && !std::mem::replace(has_complained, true)
            {
                // Logging this would come back here.
                let folder = dir.join(name);
                let remedy = "check its rights, or set log.dir";
                let _ =
                    writeln!(io::stderr(), "cannot write a log in {}: {error}; {remedy}", folder.display());
            }
        }
    }
}

impl Visit for Scope {
    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "destination" && check_destination(value).is_ok() {
            self.destination = Some(value.to_owned());
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

fn text_of(fields: impl RecordFields) -> String {
    let mut text = String::new();
    let _ = DefaultFields::new().format_fields(Writer::new(&mut text), fields);
    text
}

/// Appends to `folder/name.log`. A full one becomes `name.log.1`, and the older ones move up.
fn append(folder: &Path, name: &str, line: &str) -> io::Result<()> {
    let path = |age| folder.join(if age == 0 { format!("{name}.log") } else { format!("{name}.log.{age}") });
    match fs::metadata(path(0)) {
        Ok(file) if file.len() + line.len() as u64 > MAX_FILE_BYTES => {
            for age in (0..OLD_FILES).rev() {
                match fs::rename(path(age), path(age + 1)) {
                    Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                    _ => {}
                }
            }
        }
        Ok(_) => {}
        Err(_) => fs::create_dir_all(folder)?,
    }
    File::options().create(true).append(true).open(path(0))?.write_all(line.as_bytes())
}
