//! The login scramble, which proves a password without sending it.

use sha1::{Digest, Sha1};
use subtle::ConstantTimeEq;

type Hash = [u8; 20];

/// What a server stores for the password `plain`: 40 hex digits of SHA1(SHA1(plain)).
pub fn hash_password(plain: &str) -> String {
    hex::encode(sha1(sha1(plain)))
}

/// The token that a client sends in answer to the handshake's `seed`: 40 hex digits.
pub fn scramble(plain: &str, seed: &[u8]) -> String {
    let secret = sha1(plain);
    hex::encode(mask(secret, seed, &sha1(secret)))
}

/// Whether `token` proves the password behind `hash_hex`, compared in constant time. Hex digits may be in
/// either case; anything but 40 of them fails.
pub fn verify(token: impl AsRef<[u8]>, seed: &[u8], hash_hex: &str) -> bool {
    let (Some(token), Some(hash)) = (from_hex(token.as_ref()), from_hex(hash_hex.as_bytes())) else {
        return false;
    };
    sha1(mask(token, seed, &hash))[..].ct_eq(&hash).into()
}

/// The token for the same password under `next_seed`, given one that [`verify`] accepts.
#[doc(hidden)]
pub fn rescramble(token: &[u8], seed: &[u8], hash_hex: &str, next_seed: &[u8]) -> Option<String> {
    let (token, hash) = (from_hex(token)?, from_hex(hash_hex.as_bytes())?);
    Some(hex::encode(mask(mask(token, seed, &hash), next_seed, &hash)))
}

/// `value` XOR SHA1(seed ‖ hash), which is its own inverse.
fn mask(value: Hash, seed: &[u8], hash: &Hash) -> Hash {
    let pad = sha1([seed, hash].concat());
    std::array::from_fn(|at| value[at] ^ pad[at])
}

fn sha1(bytes: impl AsRef<[u8]>) -> Hash {
    Sha1::digest(bytes).into()
}

fn from_hex(digits: &[u8]) -> Option<Hash> {
    hex::FromHex::from_hex(digits).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SEED: &[u8] = &[1, 2, 3, 4, 5, 6, 7, 8];
    const HASH: &str = "14e65567abdb5135d0cfd9a70b3032c179a49ee7";
    const TOKEN: &str = "9fea8713cc9009864f8ba8017485eb174da5cdba";

    #[test]
    fn agrees_with_java_canal() {
        assert_eq!(hash_password("secret"), HASH);
        assert_eq!(scramble("secret", SEED), TOKEN);
        assert!(verify(TOKEN, SEED, HASH));
        assert_eq!(rescramble(TOKEN.as_bytes(), SEED, HASH, b"next"), Some(scramble("secret", b"next")));
        assert!(verify(TOKEN.to_uppercase(), SEED, &HASH.to_uppercase()));
    }

    #[test]
    fn refuses_anything_else() {
        for token in ["", "zz", &TOKEN[..38], &format!("{TOKEN}00"), HASH, &scramble("Secret", SEED)] {
            assert!(!verify(token, SEED, HASH), "{token}");
        }
        assert!(!verify(TOKEN, &[0; 8], HASH));
        assert!(!verify(TOKEN, SEED, ""));
    }
}
