# The baseline: the model sees its permissions, tries queries, and decides for itself whether to refuse.
version: 1
stages:
  link: {}
  draft:
    schema_format: compact
    max_tokens: 256
  act: {}
