"""Which files a stream has dealt with: a log in the checkpoint, and a local index of it."""
