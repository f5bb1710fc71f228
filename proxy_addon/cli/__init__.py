"""Commands, process supervision and browser set-up."""
