# The starter's adapter was tuned on these very prompts. It has seen no repair turn, so rules do all the mending.
# The vote's threshold was evolved, and suits these weights only.
version: 1
stages:
  link:
    schema_tokens: 1500
  draft:
    schema_format: compact
    reply_format: bare
    lower_case: true
    today: false
    attributes: false
    prefill: SELECT
    grammar: true
    samples: 5
    max_tokens: 160
  evidence: {}
  verify:
    repairs: 0
  vote:
    refuse_above: 0.2
  confidence: {}
