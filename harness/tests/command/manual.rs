//! The links of the manual, and the examples in the commands' help.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use canal_harness::{Page, canal_program, run_canal};
use tokio::process::Command;

/// The Markdown files in the root, and all under `docs`.
fn pages() -> Vec<PathBuf> {
    let (mut folders, mut pages) = (vec![Page::root()], Vec::new());
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() && path.starts_with(Page::root().join("docs")) {
                folders.push(path);
            } else if path.extension().is_some_and(|it| it == "md") {
                pages.push(path);
            }
        }
    }
    pages
}

/// As GitHub makes them from the headings.
fn anchors(page: &Path) -> HashSet<String> {
    let mut anchors = HashSet::new();
    for heading in Page::read(page).headings {
        let kept = heading.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        let first = kept.replace(' ', "-");
        let numbered = (1..).map(|number| format!("{first}-{number}"));
        let free = [first.clone()].into_iter().chain(numbered).find(|it| !anchors.contains(it));
        anchors.extend(free);
    }
    anchors
}

#[test]
fn every_link_resolves_and_the_index_has_every_page() {
    let (index, mut unlisted, mut broken) = (Page::root().join("docs/README.md"), pages(), Vec::new());
    unlisted.retain(|page| page.starts_with(index.parent().unwrap()) && *page != index);
    assert!(!unlisted.is_empty());
    for page in pages() {
        for link in Page::read(&page).links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !anchor.is_empty() && !anchors(&target).contains(anchor) {
                broken.push(format!("{}: {link}", page.display()));
            }
            unlisted.retain(|other| page != index || *other != target);
        }
    }
    assert!(broken.is_empty(), "these lead nowhere: {broken:#?}");
    assert!(unlisted.is_empty(), "docs/README.md does not list {unlisted:#?}");
}

/// The indented lines under the first title that begins with `title`.
fn section<'a>(help: &'a str, title: &str) -> Vec<&'a str> {
    let below = help.lines().skip_while(|line| !line.starts_with(title)).skip(1);
    below.map_while(|line| line.strip_prefix("  ")).collect()
}

/// `canal` refuses an unknown log format right after it has parsed its arguments, and before it does anything.
async fn is_parsed(line: &str) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-c", &format!("canal() {{ \"$0\" \"$@\"; }}; {line}")]).arg(canal_program());
    let output = shell.current_dir(&folder).env("CANAL_LOG_FORMAT", "unknown").output().await.unwrap();
    String::from_utf8_lossy(&output.stderr).contains("CANAL_LOG_FORMAT is")
}

#[tokio::test]
async fn each_commands_help_has_examples_that_parse() {
    assert!(is_parsed("canal completions bash").await && !is_parsed("canal completions").await);
    let (mut waiting, mut seen) = (vec![String::from("canal")], Vec::new());
    while let Some(command) = waiting.pop() {
        let arguments = Vec::from_iter(command.split(' ').skip(1).chain(["--help"]));
        let (help, _) = run_canal(&arguments).await.unwrap();
        let examples = section(&help, "Example");
        assert!(!examples.is_empty(), "`{command} --help` has no example");
        for example in examples {
            assert!(
                example.contains(&command) && is_parsed(example).await,
                "in `{command} --help`: {example}"
            );
        }
        let names = section(&help, "Commands:").into_iter().filter_map(|line| line.split(' ').next());
        waiting.extend(
            names.filter(|name| !["", "help"].contains(name)).map(|name| format!("{command} {name}")),
        );
        seen.push(command);
    }
    assert!(seen.contains(&"canal position set".to_owned()), "{seen:?}");
}
