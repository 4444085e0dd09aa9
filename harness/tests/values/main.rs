//! Every value and every label is exact: streams are held against SELECT and information_schema after each
//! statement, and against what Java Canal sent.

mod binlog;
mod cases;
mod damage;
mod ddl;
mod doubts;
mod drift;
mod filters;
mod history;
mod long;
mod oracle;
mod random;
mod readers;
mod rebuild;
mod recorded;
mod texts;
mod transactions;
mod typed;
mod undo;
mod vendors;
