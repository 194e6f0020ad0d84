# CoEvo-RSI's recipe, for four cards of 80 GB: all parameters, eight rows a step, one epoch of the model's own samples.
version: 1
base: Qwen/Qwen3.5-9B
gold: false
method: full
rate: 0.000005
batch: 2
passes: 4
recompute: true
shard: true
processes: 4
