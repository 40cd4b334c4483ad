"""Each runner's checks and set-up."""
