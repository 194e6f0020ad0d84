# For a capable instruction model, such as Qwen3.5.
version: 1
stages:
  link:
    schema_tokens: 5500
    value_tokens: 300
    periods: true
  draft:
    schema_format: ddl
    list_keys: true
    reply_format: fenced
    stop: ";\n```"
    today: auto
    attributes: auto
    samples: 4
  evidence: {}
  verify: {}
  vote: {}
  confidence: {}
