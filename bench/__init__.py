"""Times sard beside its peers. docs/performance.md describes the method."""
