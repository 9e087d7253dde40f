"""Where rows go. Workers write data files; only the driver commits them."""
