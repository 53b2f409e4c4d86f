# icl-bench run model=minilm method=strong_probe train_size=32
_target_: icl_bench.methods.tuning.strong_probe.StrongProbe
layers: true # read the encoder's middle layers beside its embedding
names: true # start from the classes' names and descriptions, as far as they foretell the labels
ngrams: true # let character n-grams mend what the encoder gets wrong
unlabelled: 1000 # the most unlabelled training texts that it learns from, while labels are few
save: false # keep the head, so that icl-bench predict does not need the training data
search: null # values to try on held-out labels, as {unlabelled: [0, 1000]}
