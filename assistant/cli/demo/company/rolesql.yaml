databases:
  company:
    url: duckdb:///company.duckdb
    policy: policy.yaml
    notes: notes.yaml
