//! Internal to canal: the built-in manager.
