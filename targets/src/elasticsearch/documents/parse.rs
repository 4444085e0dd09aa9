//! The text of a SELECT as a tree, which prints as SQL of the same meaning. No I/O.

use sqlparser::ast::{Query, Statement};
use sqlparser::dialect::MySqlDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Word};

/// Of brackets and subqueries.
const MAX_NESTING: usize = 32;

fn is_word(token: &TokenWithSpan, word: &str) -> bool {
    matches!(&token.token, Token::Word(it) if it.quote_style.is_none() && it.value.eq_ignore_ascii_case(word))
}

/// Puts what the parser lacks in other words: the operator MOD, and the charset in a CAST.
fn respelled(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut out = Vec::<TokenWithSpan>::new();
    for token in tokens.into_iter().filter(|it| !matches!(it.token, Token::Whitespace(_))) {
        if let [.., before, last] = &mut out[..]
            && is_word(last, "MOD")
            && before.token != Token::Period
            && token.token != Token::LParen
        {
            last.token = Token::Mod;
        }
        if let [.., before, _] = &out[..]
            && token.token == Token::RParen
            && (is_word(before, "CHARSET") || is_word(before, "SET"))
            && let Some(start) =
                out.windows(2).rposition(|it| is_word(&it[0], "AS") && is_word(&it[1], "CHAR"))
            && out.len() - start <= "AS CHAR ( 9 ) CHARACTER SET name".split(' ').count()
        {
            // The whole type passes as the name of one that the parser does not know.
            let words = Vec::from_iter(out.drain(start + 1..).map(|it| it.to_string()));
            let word = Word { value: words.join(" "), quote_style: None, keyword: Keyword::NoKeyword };
            out.push(TokenWithSpan::wrap(Token::Word(word)));
        }
        out.push(token);
    }
    out
}

pub(super) fn parse(sql: &str) -> Result<Box<Query>, String> {
    // Text keeps its escapes, so that it is written again as it was given.
    let mut tokenizer =
        Tokenizer::new(&MySqlDialect {}, sql.trim_start_matches('\u{feff}')).with_unescape(false);
    let statements = tokenizer.tokenize_with_location().map_err(ParserError::from).and_then(|tokens| {
        let parser = Parser::new(&MySqlDialect {}).with_recursion_limit(MAX_NESTING);
        parser.with_tokens_with_locations(respelled(tokens)).parse_statements()
    });
    let cause = match statements.map(<[_; 1]>::try_from) {
        Ok(Ok([Statement::Query(query)])) => return Ok(query),
        Ok(_) => return Err("sql must be one SELECT".to_owned()),
        Err(ParserError::TokenizerError(cause) | ParserError::ParserError(cause)) => cause,
        Err(ParserError::RecursionLimitExceeded) => "it has too many brackets within each other".to_owned(),
    };
    Err(format!("the SELECT is not understood: {cause:.300}; correct it, or put that part in other words"))
}
