"""The measurements behind docs/benchmarks.md, which says how to run one and how to add one."""
