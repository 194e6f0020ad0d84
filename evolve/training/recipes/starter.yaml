# The adapter that ships in the package. The stock model solves too few questions to learn from its own samples.
version: 1
base: ibm-granite/granite-4.0-350m
revision: bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2
harness: starter
samples: 0
repairs: 0.1
method: lora
rank: 16
rate: 0.001
batch: 8
max_tokens: 700
dtype: int8
