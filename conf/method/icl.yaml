_target_: icl_bench.methods.prompting.Icl
max_tokens: 4 # generated under scoring=generate
