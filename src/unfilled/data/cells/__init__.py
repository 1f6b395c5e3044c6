"""Tables, and what their cells hold: numbers, dates, ids and codes, as people write them."""
