# icl-bench run model=minilm method=strong_probe train_size=32
_target_: icl_bench.methods.tuning.strong_probe.StrongProbe
layers: true # read the encoder's middle layers beside its embedding
names: true # start from the classes' names and descriptions, as far as they foretell the labels
ngrams: true # let character n-grams mend what the encoder gets wrong
unlabelled: 1000 # the most unlabelled training texts that it learns from, while labels are few
tuning_tokens: null # the most tokens on which it tunes the encoder, or 0 for none. null is 100000, but 0 as a student or for longer texts
save: false # keep what it has learnt, so that icl-bench predict does not need the training data
search: null # values to try on held-out labels, as {unlabelled: [0, 1000]}
