"""The Hydra configs, shipped in the package as icl_bench.conf."""
