//! Every character set and collation, against the servers' own.
#![cfg(test)]

use canal_charset::Charset;
use canal_harness::Flavor;
use canal_harness::charsets::{Oracle, UNICODE};

#[tokio::test]
async fn every_character_and_collation_agrees_with_every_server() {
    let all_of_unicode = String::from_iter('\0'..=char::MAX);
    for flavor in Flavor::all() {
        let mut oracle = Oracle::start(flavor).await;
        let collations = oracle.collations().await;
        assert!(collations.len() > 200);
        for collation in &collations {
            let found =
                [Charset::from_collation_id(collation.id), Charset::from_collation_name(&collation.name)];
            let expected = Some(&*collation.charset);
            assert_eq!(found.map(|charset| charset.map(Charset::name)), [expected; 2], "{}", collation.name);
        }

        for (name, max_len) in oracle.charsets().await {
            let charset = Charset::from_name(&name).unwrap();
            assert_eq!(charset.max_len(), max_len, "{name}");
            assert_eq!(
                charset.min_len() as usize,
                oracle.convert(b"a", "ascii", &name).await.len(),
                "{name}"
            );
            if UNICODE.contains(&&*name) {
                let bytes = oracle.convert(all_of_unicode.as_bytes(), "utf8mb4", &name).await;
                compare(&mut oracle, flavor, charset, &bytes).await;
            } else if charset != Charset::BINARY {
                compare_characters(&mut oracle, flavor, charset).await;
            }
            if name == "gb18030" {
                compare(&mut oracle, flavor, charset, &four_byte_codes()).await;
            }
        }
    }
}

/// No column holds such bytes, but a statement can. MySQL refuses to convert them, so MariaDB is the judge.
#[tokio::test]
async fn invalid_bytes_give_what_mariadb_gives() {
    let mut oracle = Oracle::start(Flavor::MariaDb).await;
    let mut rng = fastrand::Rng::with_seed(1);
    for name in oracle.charsets().await.keys() {
        let charset = Charset::from_name(name).unwrap();
        if charset.min_len() == 1 && charset.max_len() > 1 {
            // 0xED would make surrogates, which MariaDB passes on as invalid UTF-8.
            let byte = |_| Some(rng.u8(..)).filter(|&byte| byte != 0xED || !name.starts_with("utf8"));
            let bytes: Vec<u8> = (0..300_000).filter_map(byte).chain(*b" \xE4").collect();
            compare(&mut oracle, Flavor::MariaDb, charset, &bytes).await;
        }
    }
}

async fn compare_characters(oracle: &mut Oracle, flavor: Flavor, charset: Charset) {
    let characters = oracle.characters(charset.name(), charset.max_len()).await;
    assert!(characters.len() >= if charset.max_len() == 1 { 128 } else { 8000 }, "{flavor} {charset}");
    for (code, character) in &characters {
        assert_eq!(
            charset.decode(code),
            *character.encode_utf8(&mut [0; 4]),
            "{flavor} {charset} {code:02X?}"
        );
    }

    // Then side by side, where each must also end at the right byte.
    let mut codes: Vec<_> = characters.into_keys().collect();
    fastrand::Rng::with_seed(1).shuffle(&mut codes);
    compare(oracle, flavor, charset, &codes.concat()).await;
}

async fn compare(oracle: &mut Oracle, flavor: Flavor, charset: Charset, bytes: &[u8]) {
    let theirs = String::from_utf8(oracle.convert(bytes, charset.name(), "utf8mb4").await).unwrap();
    let ours = charset.decode(bytes);
    if ours != theirs {
        let same = ours.chars().zip(theirs.chars()).take_while(|(ours, theirs)| ours == theirs).count();
        let [ours, theirs] = [&*ours, &theirs].map(|text| String::from_iter(text.chars().skip(same).take(8)));
        panic!("{flavor} {charset}: after {same} characters we give {ours:?}, and the server {theirs:?}");
    }
}

fn four_byte_codes() -> Vec<u8> {
    let halves: Vec<_> = (0x81..=0xFE).flat_map(|high| (b'0'..=b'9').map(move |low| [high, low])).collect();
    halves
        .iter()
        .flat_map(|first| halves.iter().flat_map(move |second| [*first, *second]))
        .flatten()
        .collect()
}
