"""What a run spends: the price of each request, the guard that stops it, and the poll of its account."""
