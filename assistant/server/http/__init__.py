"""The HTTP front of the service: AssistantService as JSON, and the admins' console. Start with `server.py`."""
