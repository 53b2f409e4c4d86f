defaults: [_local, _self_]
name: distilbert/distilgpt2
