//! Hides the passwords in a text from those who read it, and puts them back when it returns.

use std::collections::{HashMap, HashSet};

use canal_instance_manager::DatabaseUrl;

use crate::error::Problem;
use crate::properties::{self, Entry};
use crate::record::Id;

/// Where a key has several secrets, comments included, the second is `********2`, and so on.
const MASK: &str = "********";
const WORDS: [&str; 13] = [
    "password",
    "passwd",
    "pwd",
    "secret",
    "token",
    "accesskey",
    "apikey",
    "api_key",
    "headers",
    "credential",
    "jaas.config",
    "keystore.key",
    "key.pem",
];

pub(crate) fn mask(text: &str) -> String {
    let entries = properties::entries(text);
    let masked = masks(&entries).into_iter().map(|(entry, mask)| (entry, entry.head.clone() + &mask));
    properties::replace(text, masked)
}

/// `text`, with the secrets of `stored` in place of their masks.
pub(crate) fn unmask(id: &Id, text: &str, stored: &str) -> Result<String, Problem> {
    let (old, new) = (properties::entries(stored), properties::entries(text));
    let hidden: HashMap<_, _> =
        masks(&old).into_iter().map(|(entry, mask)| ((&entry.key, mask), entry)).collect();
    let refusal =
        |entry: &Entry| entry.problem(id, "these stars stand for no stored password; write the value out");
    let is_stored = |entry: &Entry| old.iter().any(|it| (&it.key, &it.tail) == (&entry.key, &entry.tail));
    let mut secrets = masks(&new).into_iter().map(|(entry, _)| entry).filter(|entry| !entry.is_comment);
    if let Some(entry) = secrets.find(|entry| is_marred_mask(&entry.tail) && !is_stored(entry)) {
        let message = "this looks like the stars that hide a password, but is not the same; \
            write ******** to keep the stored one, or replace all of it";
        return Err(entry.problem(id, message));
    }
    let mut pairs = Vec::new();
    for entry in new.iter().filter(|entry| is_mask(&entry.tail)) {
        match hidden.get(&(&entry.key, entry.tail.clone())) {
            Some(&original) => pairs.push((entry, original)),
            None if entry.is_comment => {}
            None => return Err(refusal(entry)),
        }
    }
    let written = |entry: &Entry, original: &Entry| match original.head == entry.head {
        true => stored[original.span.clone()].to_owned(),
        false => entry.head.clone() + &original.tail,
    };
    let whole =
        properties::replace(text, pairs.iter().map(|&(entry, original)| (entry, written(entry, original))));
    // Under a key that is no longer secret, a value would be shown.
    let restored = properties::entries(&whole);
    let secret_keys = keys(&restored);
    match pairs.iter().find(|(entry, original)| !secret_keys.contains(&*entry.key) && !holds_login(original))
    {
        Some((entry, _)) => Err(refusal(entry)),
        None => Ok(whole),
    }
}

/// The keys whose names say that they are secret or that may hold a webhook's URL, and those that such a key takes
/// its value from.
pub(crate) fn keys<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> HashSet<&'a str> {
    let (mut uses, mut pending) = (HashMap::<&str, Vec<&str>>::new(), Vec::new());
    for entry in entries {
        pending.extend((names_secret(&entry.key) || may_be_webhook(entry)).then_some(&*entry.key));
        uses.entry(&entry.key).or_default().extend(entry.placeholders().filter_map(|it| it.name));
    }
    let mut secret = HashSet::new();
    while let Some(key) = pending.pop() {
        if secret.insert(key) {
            pending.extend(uses.get(key).into_iter().flatten());
        }
    }
    secret
}

/// Whether the value is something like a URL with a password in it.
pub(crate) fn holds_login(entry: &Entry) -> bool {
    let authority = entry.value.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
    authority.is_some_and(|(login, _)| login.contains(':'))
        || entry.value.to_lowercase().contains("password=")
}

/// Its token may be anywhere in its URL. The sink's type may be in another text, so only the scheme can tell.
fn may_be_webhook(entry: &Entry) -> bool {
    entry.key.to_lowercase().ends_with("target.url") && DatabaseUrl::kind_of(&entry.value).is_none()
}

fn names_secret(key: &str) -> bool {
    let key = key.to_lowercase();
    WORDS.iter().any(|word| key.contains(word)) && !key.ends_with("file")
}

/// The entries to hide, each with its mask.
fn masks(entries: &[Entry]) -> Vec<(&Entry, String)> {
    let (secret_keys, mut counts) = (keys(entries), HashMap::<&str, usize>::new());
    let is_secret = |entry: &&Entry| {
        let name = entry.value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        let is_bare_placeholder = name.is_some_and(|name| !name.contains([':', '}']));
        !entry.value.is_empty()
            && !is_bare_placeholder
            && (secret_keys.contains(&*entry.key) || holds_login(entry))
    };
    let mut masks = Vec::new();
    for entry in entries.iter().filter(is_secret) {
        let count = *counts.entry(&entry.key).and_modify(|count| *count += 1).or_insert(1);
        masks.push((entry, if count == 1 { MASK.to_owned() } else { format!("{MASK}{count}") }));
    }
    masks
}

fn is_mask(text: &str) -> bool {
    text.strip_prefix(MASK).is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()))
}

/// What a slip of the keyboard makes of a mask.
fn is_marred_mask(text: &str) -> bool {
    !is_mask(text) && (text.contains("****") || text.bytes().all(|byte| byte == b'*'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Kind;

    fn unmasked(text: &str, stored: &str) -> Result<String, Option<usize>> {
        unmask(&Id::new(Kind::Instance, "a"), text, stored).map_err(|problem| problem.line)
    }

    #[test]
    fn every_spelling_of_a_secret_is_hidden_and_comes_back_as_it_was() {
        let secrets = [
            "canal.instance.dbPassword = hush",
            "  canal.instance.dbPassword:hush  ",
            "canal.instance.master2.dbPassword\thush hush",
            "canal.instance.db\\u0050assword=hush",
            "canal.instance.dbPass\\\n  word=hu\\ \n  sh",
            "canal.instance.dbPassword=\\\r\n#hush",
            "canal.passwd=${UNSET:hush}",
            "#canal.instance.dbPassword=hush\\",
            "## canal.admin.passwd hush",
            "db.password＝hush",
            "mine=hush\nother=a${mine}\ncanal.password=${other}",
            "canal.aliyun.secretKey=hush",
            "kafka.ssl.keystore.key=hush",
            "kafka.ssl.key.pem=hush",
            "canal.instance.tsdb.url=jdbc:mysql://db/x?user=a&Password=hush",
            "canal.target.url=postgres://me@site:hush@db",
            "canal.sink.copy.target.password=hush",
            "canal.sink.es.target.apiKey=hush",
            "canal.sink.cache.target.url=redis://:hush@cache",
            "canal.sink.web.target.url=https://example.com/hush",
            "hook=https://example.com/hush\ncanal.sink.other.target.url=${hook}",
            "canal.sink.web.target.headers={ Authorization = 'hush' }",
            "canal.sink.web.target.secret=hush",
            "rabbitmq.host=amqp://guest:hush@broker",
        ];
        let plain = [
            "",
            "# The password is below",
            "canal.passwordFile=/run/a",
            "canal.sink.plain.target.url=redis://cache/0",
            "canal.password=${A}",
            "canal.passwd=",
        ];
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..500 {
            let ending = rng.choice(["\n", "\r\n", "\r"]).unwrap();
            let lines: Vec<_> =
                (0..rng.usize(1..8)).map(|_| rng.choice([&secrets[..], &plain].concat()).unwrap()).collect();
            let text = rng.choice(["", "\u{feff}"]).unwrap().to_owned() + &lines.join(ending);
            let shown = mask(&text);
            assert!(!shown.contains("hu") && !shown.contains("sh"), "{shown:?}");
            assert!(
                lines.iter().filter(|line| plain.contains(line)).all(|line| shown.contains(line)),
                "{shown:?}"
            );
            assert_eq!(unmasked(&shown, &text), Ok(text));
        }
    }

    #[test]
    fn a_mask_follows_its_key_and_no_other() {
        let stored = "#a.password=old\na.password=n\\\new\nmine=x\nb.password=${mine}";
        assert_eq!(
            mask(stored),
            "#a.password=********\na.password=********2\nmine=********\nb.password=${mine}"
        );
        let swapped = unmasked("#a.password=********2\na.password=********", stored);
        assert_eq!(swapped.as_deref(), Ok("#a.password=new\na.password=old"));
        for text in
            ["\nfilter=********", "\nc.password=********", "\na.password=********3", "\nmine=********"]
        {
            assert_eq!(unmasked(text, stored), Err(Some(2)), "{text}");
        }
    }

    #[test]
    fn any_text_survives() {
        let pieces =
            ["\\", "\n", "\r", "=", ":", " ", "#", "${", "}", "pwd", "\\u00", "é", "\u{3000}", "：", "."];
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(..14)).map(|_| rng.choice(pieces).unwrap()).collect();
            assert_eq!(unmasked(&mask(&text), &text), Ok(text));
        }
    }
}
