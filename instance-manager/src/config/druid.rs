//! Passwords encrypted by Druid's `ConfigTools`: one RSA block, made with the private key.
//!
//! Its keys have 512 bits, which RSA libraries refuse, so the arithmetic is done here. Nothing about it is
//! secret: the key that opens the password stands next to it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use num_bigint::BigUint;

const MAX_KEY_BITS: u64 = 8192;

pub(super) struct PublicKey {
    modulus: BigUint,
    exponent: BigUint,
}

impl PublicKey {
    /// Reads the Base64 of an X.509 SubjectPublicKeyInfo.
    pub(super) fn parse(text: &str) -> Option<Self> {
        const INTEGER: u8 = 2;
        const BIT_STRING: u8 = 3;
        const SEQUENCE: u8 = 0x30;

        let der = BASE64_STANDARD.decode(text.trim()).ok()?;
        let (info, _) = element(&der, SEQUENCE)?;
        let (_algorithm, rest) = element(info, SEQUENCE)?;
        let (bits, _) = element(rest, BIT_STRING)?;
        let (numbers, _) = element(bits.strip_prefix(&[0])?, SEQUENCE)?;
        let (modulus, rest) = element(numbers, INTEGER)?;
        let (exponent, _) = element(rest, INTEGER)?;
        let key =
            Self { modulus: BigUint::from_bytes_be(modulus), exponent: BigUint::from_bytes_be(exponent) };
        ((1..=MAX_KEY_BITS).contains(&key.modulus.bits()) && key.exponent.bits() <= 64).then_some(key)
    }

    pub(super) fn decrypt(&self, text: &str) -> Option<String> {
        let cipher = BigUint::from_bytes_be(&BASE64_STANDARD.decode(text.trim()).ok()?);
        let block =
            (cipher < self.modulus).then(|| cipher.modpow(&self.exponent, &self.modulus))?.to_bytes_be();
        // PKCS#1 type 1 is `00 01 FF..FF 00 text`; the number has lost the first zero.
        let padded =
            block.strip_prefix(&[1]).filter(|_| block.len() + 1 == self.modulus.to_bytes_be().len())?;
        let padding = padded.iter().take_while(|&&byte| byte == 0xff).count();
        String::from_utf8(padded[padding..].strip_prefix(&[0]).filter(|_| padding >= 8)?.to_vec()).ok()
    }
}

/// The content of the DER element that `bytes` begins with, and what follows it.
fn element(bytes: &[u8], tag: u8) -> Option<(&[u8], &[u8])> {
    let (length, rest) = match bytes.strip_prefix(&[tag])? {
        [length @ 0..=0x7f, rest @ ..] | [0x81, length, rest @ ..] => (usize::from(*length), rest),
        [0x82, high, low, rest @ ..] => (usize::from(u16::from_be_bytes([*high, *low])), rest),
        _ => return None,
    };
    rest.split_at_checked(length)
}
