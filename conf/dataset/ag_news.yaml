# Zhang, Zhao and LeCun 2015.
defaults: [_hub, _self_]
name: ag_news
hub: fancyzhx/ag_news
classes: [World, Sports, Business, Sci/Tech]
template: "Input: {text}\nType:"
words:
  World: world
  Sports: sports
  Business: business
  Sci/Tech: technology
balanced: true # as the ordering paper's Table 4 has it
