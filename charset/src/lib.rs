//! Internal to canal: MySQL's character sets and collations.
