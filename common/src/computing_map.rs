use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

/// One value for each key, built at its first use and kept for as long as anybody holds it.
#[derive(Debug)]
pub struct ComputingMap<K, V: ?Sized>(Mutex<BTreeMap<K, Weak<V>>>);

impl<K: Ord, V: ?Sized> ComputingMap<K, V> {
    /// An empty map.
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// The value of `key`. Other callers wait while `build` runs, and its error is not remembered.
    pub fn get_or_build<E>(&self, key: K, build: impl FnOnce() -> Result<Arc<V>, E>) -> Result<Arc<V>, E> {
        let mut values = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = values.get(&key).and_then(Weak::upgrade) {
            return Ok(value);
        }
        values.retain(|_, value| value.strong_count() > 0);
        let value = build()?;
        values.insert(key, Arc::downgrade(&value));
        Ok(value)
    }
}

impl<K: Ord, V: ?Sized> Default for ComputingMap<K, V> {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_built_once_while_it_is_held() {
        let map = ComputingMap::new();
        let get = |key, value: Result<i32, ()>| map.get_or_build(key, || value.map(Arc::new));
        assert_eq!(get("a", Err(())), Err(()));
        let held = get("a", Ok(1)).unwrap();
        assert_eq!((get("a", Ok(2)), get("b", Ok(3))), (Ok(1.into()), Ok(3.into())));
        drop(held);
        assert_eq!(get("a", Ok(4)), Ok(4.into()));
    }
}
