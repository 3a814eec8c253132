"""What scorecards and risk scores share: whole points, and log odds that follow from them."""
