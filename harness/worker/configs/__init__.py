"""Reading a team's run with its framework, and setting it against the targets."""
