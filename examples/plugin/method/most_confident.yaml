defaults: [_selection, _self_]
_target_: most_confident.MostConfident
