"""What runs under bubblewrap. The host never imports it, and it imports nothing of rolesql."""
