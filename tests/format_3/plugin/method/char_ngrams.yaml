_target_: char_ngrams.CharNgrams
longest: 4
