"""Values and Greeks of a book of dated trades.

`valuation` takes a batch of trades in a `market`. `seasoning` turns each exotic into a contract as it stands
today. `pieces` values whatever needs only the smile, and `exotics` the rest. `explanation` splits a day's
change in value by Greek.
"""
