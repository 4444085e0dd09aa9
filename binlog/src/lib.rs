//! Internal to canal: binlog events and row values as views over bytes.
