# For a small model that was tuned on this very prompt. It has seen no repair turn, so rules do all the repairs.
version: 1
stages:
  link:
    schema_tokens: 1500
  draft:
    schema_format: compact
    reply_format: bare
    lower_case: true
    today: false
    attributes: auto
    prefill: SELECT
    grammar: true
    samples: 5
    max_tokens: 128
  evidence: {}
  verify:
    repairs: 0
  vote:
    refuse_above: 0.35
  confidence: {}
