"""What is asked, and whether a reply passes."""
