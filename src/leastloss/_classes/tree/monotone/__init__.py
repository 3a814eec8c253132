"""Trees whose predictions keep a direction along some columns."""
