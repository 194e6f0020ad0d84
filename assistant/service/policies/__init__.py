"""How an edit, or the policy file, becomes the policy in force."""
