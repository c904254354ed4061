"""What a command sets going: workers are asked, and their answers gathered into a result."""
