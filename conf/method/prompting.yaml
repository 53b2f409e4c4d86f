_target_: icl_bench.methods.prompting.icl.Prompting
max_tokens: null # of a reply under scoring=generate; null: as many as it needs
