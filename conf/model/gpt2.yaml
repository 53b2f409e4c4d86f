defaults: [_local, _self_]
name: openai-community/gpt2
