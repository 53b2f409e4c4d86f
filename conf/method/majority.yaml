_target_: icl_bench.methods.baselines.Majority
