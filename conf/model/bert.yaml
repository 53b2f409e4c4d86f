defaults: [_local, _self_]
name: google-bert/bert-base-uncased
