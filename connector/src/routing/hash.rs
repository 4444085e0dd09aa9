//! Java's hash, so that each key stays in the partition that Canal gave it.

/// `String.hashCode` of UTF-8 `text`.
#[inline]
pub fn java_hash(text: &[u8]) -> i32 {
    let step = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    if text.is_ascii() {
        text.iter().map(|&byte| byte.into()).fold(0, step)
    } else {
        String::from_utf8_lossy(text).encode_utf16().fold(0, step)
    }
}

#[inline]
pub fn partition_of(hash: i32, partitions: u32) -> u32 {
    hash.unsigned_abs() % partitions.max(1)
}
