"""The HTTP server, which serves AssistantService as JSON and the admins' console. Start with `app.py`."""
