"""How well a model predicts, by period and segment: measured where there are labels, and estimated without them."""
