//! An async client for Canal servers.
