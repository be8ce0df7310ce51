"""What proposes questions."""
