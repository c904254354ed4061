"""Reading a bash script for the programs that it would start. Nothing is run or written."""
