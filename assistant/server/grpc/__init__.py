"""The gRPC front: each call is translated, and handed to the service."""
