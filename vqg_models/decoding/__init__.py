"""From a network's next-word scores to questions."""
