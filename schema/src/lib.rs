//! Internal to canal: table definitions, and DDL applied to them.
