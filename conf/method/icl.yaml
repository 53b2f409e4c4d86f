_target_: icl_bench.methods.prompting.icl.Icl
max_tokens: null # of a reply under scoring=generate; null: as many as it needs
examples: null # your own shots, in order: [{text: "A delight.", label: positive}, ...]
