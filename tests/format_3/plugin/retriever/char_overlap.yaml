_target_: char_overlap.CharOverlap
longest: 4
