"""A bundle at work: inputs are prepared, the graph is run, and its outputs are concluded into results."""
