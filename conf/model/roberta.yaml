defaults: [_local, _self_]
name: FacebookAI/roberta-base
