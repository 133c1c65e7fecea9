"""What a study will cost and how sharply it will answer, before it is run."""
