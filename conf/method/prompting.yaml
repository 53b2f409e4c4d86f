_target_: icl_bench.methods.prompting.Prompting
max_tokens: 4 # generated under scoring=generate
