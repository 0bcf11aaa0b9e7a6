"""Host drivers: choose a strategy for a request, run it, and build the public result."""
