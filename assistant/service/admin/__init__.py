"""What admins do, without a transport."""
