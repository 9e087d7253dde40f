"""What an operator does to a stream, besides running it."""
