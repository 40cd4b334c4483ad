"""Models on disk: their versions, and the codec of each format."""
