"""Throughput benchmarks. Installed as the package `msxrl_benchmarks`, for `msxrl bench`."""
