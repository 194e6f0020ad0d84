# The starter's adapter was tuned on these very prompts. The thresholds and the weights suit that adapter only.
version: 1
stages:
  link:
    schema_tokens: 1500
    value_tokens: 100
    descriptions: 2
    periods: true
  draft:
    schema_format: compact
    reply_format: bare
    lower_case: true
    today: auto
    attributes: auto
    grammar: true
    samples: 5
    max_tokens: 200
  evidence: {}
  verify:
    repairs: 1
  vote:
    refuse_above: 0.2
  confidence:
    unsure_below: 0.45
    fitted_for: embedded/3b67abceba8c160d/bd8a1497065c/float16
    weights:
      bias: 2.383
      agreement: 0.666
      dissent: -1.638
      surprise: -0.732
      mean_surprise: -0.96
      no_likelihood: -0.8
      findings: -1.181
      doubts: -0.935
      repairs: -0.33
      empty: -1.083
      unused_words: -0.651
      unknown_words: -0.82
      unused_values: -1.021
      missed_cues: -0.721
