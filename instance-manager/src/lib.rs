//! Where a Canal server's configuration comes from.
