"""The service without a transport. gRPC, HTTP and the command line call it, and hold no logic of their own.

Start with `service.py`.
"""
