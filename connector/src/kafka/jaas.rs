//! The login in a JAAS line, such as `PlainLoginModule required username="a" password="b";`.

/// The options `username` and `password`.
pub(super) fn login(line: &str) -> Option<(String, String)> {
    let (mut user, mut password, mut rest) = (None, None, line);
    while let Some((before, after)) = rest.split_once('=') {
        let (text, after) = value(after.trim_start())?;
        match before.split_whitespace().next_back()? {
            "username" => user = Some(text),
            "password" => password = Some(text),
            _ => {}
        }
        rest = after;
    }
    user.zip(password)
}

/// A word or a quoted text, and what follows it.
fn value(text: &str) -> Option<(String, &str)> {
    let Some(quote) = text.chars().next().filter(|c| matches!(c, '"' | '\'')) else {
        let (word, rest) = text.split_at(text.find([' ', '\t', '\n', ';']).unwrap_or(text.len()));
        return Some((word.to_owned(), rest));
    };
    let (mut value, mut chars) = (String::new(), text[1..].chars());
    loop {
        value.push(match chars.next()? {
            '\\' => match chars.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            },
            c if c == quote => return Some((value, chars.as_str())),
            c => c,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_escapes_and_order_are_understood() {
        for (line, user, password) in [
            (r#"M required username="a" password="b";"#, "a", "b"),
            (
                r#"M required password = 'username="x"; \'\\' tokenauth=true username=中;"#,
                "中",
                r#"username="x"; '\"#,
            ),
        ] {
            assert_eq!(login(line), Some((user.to_owned(), password.to_owned())));
        }
        for line in ["", "=", r#"M required username="a";"#, r#"M required username="a" password="b\"#] {
            assert_eq!(login(line), None);
        }
    }
}
