//! Throwaway servers, integration tests and the benchmark.
