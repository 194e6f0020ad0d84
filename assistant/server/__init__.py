"""The network fronts of the service: gRPC, HTTP and the console. `serve.py` starts them."""
