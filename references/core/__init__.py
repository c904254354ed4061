"""What every formula is made from."""
