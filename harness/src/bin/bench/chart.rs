//! The README's picture of the throughput.

use std::fmt::Write;

use crate::report::thousands;

const LEFT: f64 = 150.0;
const LONGEST_BAR: f64 = 420.0;
const LINE: usize = 24;

/// A workload, and each reader's rows a second.
pub(crate) type Speeds = (String, Vec<(&'static str, f64)>);

/// Bars as shares of each workload's fastest reader, in colours that suit a light page and a dark one.
pub(crate) fn svg(workloads: &[Speeds]) -> String {
    let (mut body, mut y) = (String::new(), 2 * LINE + 6);
    for (workload, readers) in workloads {
        let _ = writeln!(body, r#"<text y="{y}" font-weight="bold">{workload}</text>"#);
        let fastest = readers.iter().map(|(_, speed)| *speed).fold(0.0, f64::max);
        for (reader, speed) in readers {
            let (width, colour) =
                (speed / fastest * LONGEST_BAR, if *reader == "canal" { "#14a38b" } else { "#9aa4b0" });
            let _ = writeln!(
                body,
                r#"<text x="{}" y="{y}" text-anchor="end">{reader}</text><rect x="{LEFT}" y="{}" width="{width:.0}" height="17" rx="2" fill="{colour}"/><text x="{:.0}" y="{y}">{}</text>"#,
                LEFT - 10.0,
                y - 13,
                LEFT + width + 8.0,
                thousands(*speed),
            );
            y += LINE;
        }
        y += LINE / 2;
    }
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{}" font-family="sans-serif" font-size="14" fill="#737d8a">
<text y="18">Rows a second. The limit only discards the binlog, and the relay only passes it on.</text>
{body}</svg>
"##,
        y - LINE
    )
}
