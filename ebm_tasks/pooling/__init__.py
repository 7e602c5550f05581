"""What the rows of the table of one- and two-site strings can learn from each other."""
