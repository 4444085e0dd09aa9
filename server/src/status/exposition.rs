//! Prometheus' text format.

use std::fmt::{Display, Write};

use indexmap::IndexMap;

/// Samples, which are gathered by family, since the format wants each family in one piece.
#[derive(Default)]
pub(super) struct Exposition(IndexMap<&'static str, String>);

/// The part of a name after `canal_instance`, the type, and the help text.
#[derive(Clone, Copy)]
pub(super) struct Family(pub(super) &'static str, pub(super) &'static str, pub(super) &'static str);

pub(super) type Labels<'a> = [(&'a str, &'a dyn Display)];

impl Exposition {
    /// `suffix` is for the parts of a histogram.
    pub(super) fn add(&mut self, family: Family, suffix: &str, labels: &Labels<'_>, value: impl Display) {
        let Family(name, r#type, help) = family;
        let heading = || format!("# HELP canal_instance{name} {help}\n# TYPE canal_instance{name} {type}\n");
        let label = |(key, value): &(&str, &dyn Display)| {
            let value = value.to_string().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            format!("{key}=\"{value}\"")
        };
        let labels = labels.iter().map(label).collect::<Vec<_>>().join(",");
        let out = self.0.entry(name).or_insert_with(heading);
        let _ = writeln!(out, "canal_instance{name}{suffix}{{{labels}}} {value}");
    }

    pub(super) fn finish(self) -> String {
        self.0.into_values().collect()
    }
}

#[test]
fn families_stay_whole_and_labels_stay_text() {
    let (mut out, one, two) =
        (Exposition::default(), Family("_a", "gauge", "A."), Family("_b", "counter", "B."));
    out.add(one, "", &[("k", &"x\"} 9\n\\")], 1);
    out.add(two, "", &[("k", &2), ("l", &"")], 2.5);
    out.add(one, "", &[("k", &"y")], -1);
    let expected = r#"# HELP canal_instance_a A.
# TYPE canal_instance_a gauge
canal_instance_a{k="x\"} 9\n\\"} 1
canal_instance_a{k="y"} -1
# HELP canal_instance_b B.
# TYPE canal_instance_b counter
canal_instance_b{k="2",l=""} 2.5
"#;
    assert_eq!(out.finish(), expected);
}
