"""How each engine is asked for its schema. Each module has one function, `read_listing`."""
