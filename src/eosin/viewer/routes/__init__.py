"""What the page can ask for."""
