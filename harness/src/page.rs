//! A Markdown page of the manual.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// A fenced block of code.
#[derive(Clone, Debug)]
pub struct Block {
    /// The nearest one above it.
    pub heading: String,
    pub language: String,
    pub text: String,
}

#[derive(Default)]
pub struct Page {
    pub headings: Vec<String>,
    pub blocks: Vec<Block>,
    /// Where its links and images point.
    pub links: Vec<String>,
}

impl Page {
    /// The repository's root.
    pub fn root() -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the harness is in the repository").to_owned()
    }

    /// A relative `path` starts from the root.
    pub fn read(path: impl AsRef<Path>) -> Self {
        let path = Self::root().join(path);
        let source = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let (mut page, mut language, mut text) = (Self::default(), String::new(), String::new());
        for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.headings.push(text.clone()),
                Event::Start(Tag::CodeBlock(kind)) => {
                    language =
                        if let CodeBlockKind::Fenced(name) = kind { name.to_string() } else { String::new() };
                    text.clear();
                }
                Event::End(TagEnd::CodeBlock) => {
                    let heading = page.headings.last().cloned().unwrap_or_default();
                    page.blocks.push(Block { heading, language: language.clone(), text: text.clone() });
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Text(more) | Event::Code(more) => text += &more,
                _ => {}
            }
        }
        page
    }
}
