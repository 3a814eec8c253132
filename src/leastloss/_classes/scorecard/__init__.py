"""Scorecards: whole points for each bin of each column, on a lender's scale."""
