defaults: [_local, _self_]
name: distilbert/distilbert-base-uncased
